package parallel

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// A PanicError is a panic that was recovered, with the stack of the goroutine that raised it.
// [For], [Try] and [Ordered] raise a worker's panic again in their caller, where it can be recovered.
type PanicError struct {
	Value any
	Stack []byte
}

func (e *PanicError) Error() string { return fmt.Sprintf("internal error: %v\n%s", e.Value, e.Stack) }

// Catch returns the error of work or, if that panics, a [PanicError].
func Catch(work func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *PanicError:
			err = value
		default:
			err = &PanicError{value, debug.Stack()}
		}
	}()
	return work()
}

// repanic returns err, unless it is a [PanicError].
func repanic(err error) error {
	if panicErr, ok := errors.AsType[*PanicError](err); ok {
		panic(panicErr)
	}
	return err
}
