// Command bench measures how Pannier scales: three real servers on disk, and
// simulated nodes that speak the real RPC and have an instant plugin.
//
// It reports figures and judges nothing. Run it on a quiet machine.
package main
