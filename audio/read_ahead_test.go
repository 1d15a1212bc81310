package audio

import (
	"strings"
	"testing"

	"github.com/earshot-audio/earshot/internal/parallel"
)

func TestBackgroundPanicReachesTheReader(t *testing.T) {
	var r recording
	wait := r.startTask(func() { panic("decoder fault") })
	err := parallel.Catch(func() error {
		wait()
		return nil
	})
	if err == nil || !strings.Contains(err.Error(), "decoder fault") {
		t.Errorf("error is %v, expected the decoder's panic", err)
	}
}
