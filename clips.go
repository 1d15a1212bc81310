package earshot

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/earshot-audio/earshot/internal/clip"
	"github.com/earshot-audio/earshot/internal/files"
)

// SaveClips writes each event's audio, with a margin, to a WAV file in a subdirectory
// named for its label. The directory is then a dataset, in which the clips of one
// recording form a group. They have the recording's rate and the model's channel.
func (m *Model) SaveClips(ctx context.Context, d Detection, directory string) error {
	if len(d.Events) == 0 {
		return nil
	}
	const marginSeconds = 0.25
	recording, margin := d.Events[0].File, marginSeconds/m.data.Features.TimeScale()
	identity, err := files.Identify(ctx, recording, files.Identity{})
	if err != nil {
		return err
	}
	source := clip.Source{Path: recording, Identity: identity}
	clips := make([]clip.Clip, len(d.Events))
	for i, e := range d.Events {
		name := source.FileName(fmt.Sprintf("%09.3fs", e.Start))
		clips[i].Path = filepath.Join(directory, files.EscapeName(e.Label), name)
		clips[i].Start, clips[i].End = max(0, e.Start-margin), min(e.End+margin, d.Info.Seconds())
	}
	return source.SaveAll(ctx, m.data.Features.Channel, clips)
}
