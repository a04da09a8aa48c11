// Package convert translates between what users write, in Nomad's shapes, and
// the domain types. Its functions are pure, so the server and the offline
// commands give the same answer.
//
// On the way in it applies defaults and validates. What Pannier lacks is refused
// if a task may depend on it, and gives a warning if not. Errors are
// errs.Invalid. On the way out, secrets and mount flags are withheld. Results may
// share maps and slices with their arguments.
//
// A job's keys are converted by the tags that api.Job describes. Code is written
// only for what tags cannot say, such as inheritance.
package convert
