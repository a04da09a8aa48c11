package taskenv

import "fmt"

// maxFilledIn bounds all that is put in place of ${…} for one task. It is more than Linux lets a program be given by default.
const maxFilledIn = 4 << 20

// Err returns an error once references have been left as they were written, because they came to too much.
func (e Env) Err() error {
	if *e.filledIn > maxFilledIn {
		return fmt.Errorf("the task's ${…} stand for more than %d MiB in all, which is the limit", maxFilledIn>>20)
	}
	return nil
}

func (e Env) lookupWithinLimit(name string) (string, bool) {
	value, known := e.Lookup(name)
	*e.filledIn += len(value)
	return value, known && *e.filledIn <= maxFilledIn
}
