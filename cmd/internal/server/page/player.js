// One sound plays at a time.

/** @type {AudioContext | undefined} */
let context;
/** @type {AudioBufferSourceNode | undefined} */
let activeNode;
let generation = 0; // incremented to cancel a playback

export function stopPlayback() {
  generation++;
  activeNode?.stop();
  activeNode = undefined;
}

/**
 * Plays a sound, and resolves when it ends or another starts.
 * @param {Promise<Response>} request
 * @param {(fraction: number) => void} onProgress
 */
export async function playSound(request, onProgress) {
  stopPlayback();
  const ownGeneration = generation;
  const output = (context ??= new AudioContext());
  output.resume();
  const buffer = await output.decodeAudioData(await (await request).arrayBuffer());
  if (ownGeneration !== generation) return;
  activeNode = new AudioBufferSourceNode(output, { buffer });
  activeNode.connect(output.destination);
  activeNode.start();
  const startTime = output.currentTime;
  while (ownGeneration === generation && output.currentTime - startTime < buffer.duration) {
    onProgress((output.currentTime - startTime) / buffer.duration);
    await new Promise(requestAnimationFrame);
  }
}
