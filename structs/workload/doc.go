// Package workload holds what runs: jobs, their groups and tasks, allocations and evaluations, and what makes a job valid.
//
// The rules of package structs hold here too: no I/O, no clock, and rows are copied before they are changed.
package workload
