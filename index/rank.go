package index

import (
	"cmp"
	"math"
	"slices"

	"github.com/tphakala/simd/f32"

	"github.com/earshot-audio/earshot/index/internal/transform"
	"github.com/earshot-audio/earshot/internal/num/kernel"
	"github.com/earshot-audio/earshot/internal/parallel"
)

// A candidate is a window whose signs are near a query's.
type candidate struct {
	id       int64
	signs    *[signBytes]byte
	distance int // Hamming
}

// selectCandidates returns, in order of ID, the windows that [keepNearest] keeps of all blocks.
func selectCandidates(blocks []block, query *[signBytes]byte, count int, excluded map[int64]bool) []candidate {
	const blocksPerJob = 128
	jobs := slices.Collect(slices.Chunk(blocks, blocksPerJob))
	nearestByJob := make([][]candidate, len(jobs))
	parallel.For(len(jobs), func(job int) {
		var nearest []candidate
		var distances []uint16
		maxDistance := transform.Size
		for _, b := range jobs[job] {
			kernel.Hamming(kernel.Resize(&distances, b.len()), b.entries, entryBytes, query)
			for i, distance := range distances {
				if int(distance) <= maxDistance && !excluded[b.id(i)] {
					nearest = append(nearest, candidate{b.id(i), b.signs(i), int(distance)})
				}
			}
			nearest, maxDistance = keepNearest(nearest, count)
		}
		nearestByJob[job] = nearest
	})
	nearest, _ := keepNearest(slices.Concat(nearestByJob...), count)
	return nearest
}

// keepNearest keeps the count nearest candidates and those that tie with the last, so
// that the set does not depend on the order of indexing. It keeps at most 4·count.
func keepNearest(candidates []candidate, count int) (kept []candidate, maxDistance int) {
	var histogram [transform.Size + 1]int
	for _, c := range candidates {
		histogram[c.distance]++
	}
	nearerCount := 0
	for ; maxDistance < transform.Size && nearerCount+histogram[maxDistance] < count; maxDistance++ {
		nearerCount += histogram[maxDistance]
	}
	remainingTies := 4*count - nearerCount
	return slices.DeleteFunc(candidates, func(c candidate) bool {
		if c.distance == maxDistance {
			remainingTies--
			return remainingTies < 0
		}
		return c.distance > maxDistance
	}), maxDistance
}

// A result is a candidate that is ranked by its dequantised vector.
type result struct {
	Hit
	fileID  int64
	vector  *vector
	penalty float64 // by which it is more similar to a negative example than to any positive one
}

// combineExamples returns the mean of the positive examples, less a fraction of that
// of the negative ones, normalised.
func (q Query) combineExamples() *vector {
	const negativeWeight = 0.3
	target := new(vector)
	for _, e := range q.Like {
		target.addScaled(1/float32(len(q.Like)), &e.vector)
	}
	for _, e := range q.Unlike {
		target.addScaled(-negativeWeight/float32(len(q.Unlike)), &e.vector)
	}
	target.normalize()
	return target
}

func maxSimilarity(v *vector, examples []Example) (similarity float32) {
	for i := range examples {
		similarity = max(similarity, v.dot(&examples[i].vector))
	}
	return similarity
}

// rankResults scores the results and sorts them, best first. It reranks the best after
// [smoothVectors], which raises the target's cluster above spuriously near results.
func (q Query) rankResults(target *vector, results []result) {
	const rerankCount, rerankWeight = 128, 0.8
	for i := range results {
		r := &results[i]
		if len(q.Unlike) > 0 {
			r.penalty = float64(max(0, maxSimilarity(r.vector, q.Unlike)-maxSimilarity(r.vector, q.Like)))
		}
		r.Score = float64(target.dot(r.vector)) - r.penalty
	}
	slices.SortFunc(results, compareResults)
	best := results[:min(rerankCount, len(results))]
	vectors := []*vector{target}
	for _, r := range best {
		vectors = append(vectors, r.vector)
	}
	smoothed := smoothVectors(vectors)
	for i := range best {
		r := &best[i]
		r.Score += rerankWeight * max(0, float64(smoothed[0].dot(&smoothed[i+1]))-r.penalty-r.Score)
	}
	slices.SortFunc(best, compareResults)
}

func compareResults(a, b result) int { return compareHits(a.Hit, b.Hit) }

func compareHits(a, b Hit) int {
	if a.Score != b.Score {
		return cmp.Compare(b.Score, a.Score)
	}
	return cmp.Or(cmp.Compare(a.File, b.File), cmp.Compare(a.Start, b.Start), cmp.Compare(a.End, b.End))
}

// smoothVectors adds to each vector its nearest neighbours, weighted by similarity.
func smoothVectors(vectors []*vector) []vector {
	const maxNeighbors, vectorsPerNeighbor = 5, 8 // in a small set, the nearest may be distant
	n := len(vectors)
	x, similarities := kernel.NewMatrix(n, transform.Size), kernel.NewMatrix(n, n)
	for i, v := range vectors {
		copy(x.Row(i), v[:])
	}
	kernel.Multiply(similarities, x, x.T())
	smoothed := make([]vector, n)
	for i := range smoothed {
		row := similarities.Row(i)
		for range 1 + min(maxNeighbors, n/vectorsPerNeighbor) { // the nearest is the vector itself
			j := f32.MaxIdx(row)
			smoothed[i].addScaled(max(0, row[j]), vectors[j])
			row[j] = -1
		}
		smoothed[i].normalize()
	}
	return smoothed
}

// mergeHits returns at most top hits from ranked results. A result that overlaps a
// better one is merged into it. It extends that hit only if it scores nearly as high
// and is not much longer, so that a short event is not replaced by its 5 s window.
func mergeHits(results []result, top int) []Hit {
	const minScoreRatio, maxDurationRatio = 0.9, 1.5
	hits, indicesByFile := []Hit{}, map[int64][]int{}
	for _, r := range results {
		var overlapped []*Hit
		for _, i := range indicesByFile[r.fileID] {
			if hits[i].overlaps(r.Span) {
				overlapped = append(overlapped, &hits[i])
			}
		}
		if len(overlapped) == 0 {
			if len(hits) == top {
				break
			}
			indicesByFile[r.fileID] = append(indicesByFile[r.fileID], len(hits))
			hits = append(hits, r.Hit)
		} else if h := overlapped[0]; len(overlapped) == 1 &&
			r.Score >= minScoreRatio*h.Score && r.End-r.Start <= maxDurationRatio*(h.End-h.Start) {
			h.Start, h.End = min(h.Start, r.Start), max(h.End, r.End)
		}
	}
	for i := range hits {
		hits[i].Score = roundScore(hits[i].Score)
	}
	return hits
}

func roundScore(score float64) float64 { return math.Round(min(max(score, 0), 1)*1e4) / 1e4 }
