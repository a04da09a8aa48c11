package httpapi

import "time"

const (
	maxHeaderSize = 64 << 10
	// maxBodySize leaves room for a job and the file that it was read from.
	maxBodySize = 8 << 20
	bodyTimeout = time.Minute

	maxBlockingQueries = 8192
	maxStreams         = 1024
)
