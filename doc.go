// Package earshot learns sounds from labelled recordings, in seconds, on a CPU,
// and then classifies and detects them.
//
// [Train] makes a [Model] from a [dataset.Dataset], [TrainDetector] one that finds
// events in long recordings, and [Evaluate] cross-validates training. A model is saved
// as one file that holds all of its settings, which [Load] reads.
//
// All cores are used, up to GOMAXPROCS, and no result depends on their number.
package earshot
