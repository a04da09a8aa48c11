// Package workload holds what runs: jobs, their groups and tasks, allocations and evaluations, and what makes a job valid.
// Each block of a job is in one file with its validation.
//
// The rules of package structs hold here too: no I/O, no clock, and rows are copied before they are changed.
package workload
