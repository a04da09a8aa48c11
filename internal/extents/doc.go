// Package extents finds where a file has changed since it was cloned, from where its blocks are on the disk.
package extents
