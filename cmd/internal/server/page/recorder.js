/** Starts the microphone, and returns a function that stops it and resolves to the recording. */
export async function startRecording() {
  if (!navigator.mediaDevices) throw new Error("Browsers offer the microphone only at localhost or over HTTPS.");
  // The browser's speech enhancement would suppress the sounds to classify.
  const stream = await navigator.mediaDevices.getUserMedia({
    audio: { echoCancellation: false, noiseSuppression: false, autoGainControl: false },
  });
  const recorder = new MediaRecorder(stream, { audioBitsPerSecond: 256000 });
  /** @type {Promise<Blob>} */
  const recorded = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
  recorder.start();
  return async () => {
    recorder.stop();
    for (const track of stream.getTracks()) track.stop();
    // Browsers record WebM or MP4, for which the server would need ffmpeg.
    const sound = await new OfflineAudioContext(1, 1, 48000).decodeAudioData(await (await recorded).arrayBuffer());
    return encodeWAV(sound.getChannelData(0), sound.sampleRate);
  };
}

/** @param {Float32Array<ArrayBuffer>} samples @param {number} rate */
function encodeWAV(samples, rate) {
  const [floatFormat, channelCount, bits] = [3, 1, 32];
  const bytes = samples.byteLength;
  return new File([
    "RIFF", Uint32Array.of(36 + bytes), "WAVE",
    "fmt ", Uint32Array.of(16), Uint16Array.of(floatFormat, channelCount),
    Uint32Array.of(rate, (rate * bits) / 8), Uint16Array.of(bits / 8, bits),
    "data", Uint32Array.of(bytes), samples,
  ], "microphone.wav");
}
