// Package supervisor is the process that watches over one run of one task. It
// outlives the agent, writes the task's logs, stops the task at its lease's
// deadline, and records how the task ended.
//
// A supervisor is the agent's own binary under another name, entered from this
// package's init function before the large libraries have initialised. Go
// initialises packages in the order of their paths, as their imports allow, so
// one import of net, os/exec, os/signal or path/filepath, here or in package logs,
// would put it behind them all. A test guards that. It pays: entered from main, each
// supervisor holds 3 MB more, which doubles the memory of a client with 32 tasks
// in docs/performance.md.
//
// A newer agent adopts older supervisors, so the messages and the files in the
// state folder may gain fields but never change.
package supervisor
