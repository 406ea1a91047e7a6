// Plays the pieces of a Sound back to back, and knows where the playhead is. The picture follows this clock.

const LEAD_SECONDS = 0.05;
// The sound waits this long at most for the picture of its first seconds.
const PATIENCE_MS = 3000;
const FIRST_MS = 4000;

export class Player {
  #context;
  #run = null; // What is playing: its `output`, and the `from` that sounds at the context's time `began`.
  #rest = 0;

  constructor(sound, picture, onChange) {
    Object.assign(this, { sound, picture, onChange });
  }

  get isPlaying() { return this.#run !== null; }

  get isSounding() { return this.isPlaying && this.#run.from < this.at && this.at < this.#run.ready; }

  get at() {
    if (this.#run?.began === undefined) return this.#rest;
    const { from, began, ready } = this.#run;
    const heard = this.#context.currentTime - (this.#context.outputLatency ?? 0);
    return Math.round(Math.min(from + Math.max(heard - began, 0) * 1000, ready));
  }

  stop(at = this.at) {
    this.#run?.output.disconnect();
    [this.#run, this.#rest] = [null, at];
    this.onChange();
  }

  // With an `edge`, a tick sounds there, and the playhead goes back to it afterwards. True if it played through.
  async play(from, to, edge) {
    if (navigator.audioSession) navigator.audioSession.type = "playback"; // Or a phone's silent switch mutes it.
    const context = (this.#context ??= new AudioContext());
    context.resume();
    this.#run?.output.disconnect();
    const run = { from, ready: from, output: new GainNode(context) };
    run.output.connect(context.destination);
    [this.#run, this.#rest] = [run, from];
    this.onChange();

    const patience = new Promise((over) => setTimeout(over, PATIENCE_MS));
    await Promise.race([this.picture.arrived(from, Math.min(from + FIRST_MS, to)), patience]);

    const { pieceMs } = this.sound.recording;
    const when = (ms) => run.began + (ms - from) / 1000;
    let playing;
    while (this.#run === run && run.ready < to) {
      const [start, number] = [run.ready, Math.floor(run.ready / pieceMs)];
      const buffer = await this.sound.piece(number);
      if (this.#run !== run || !buffer) break;
      // The first piece, or one that came late, starts the clock afresh.
      if (!(when(start) > context.currentTime)) run.began = context.currentTime + LEAD_SECONDS - (start - from) / 1000;
      run.ready = Math.min((number + 1) * pieceMs, to);
      const source = new AudioBufferSourceNode(context, { buffer });
      source.connect(run.output);
      source.start(when(start), (start % pieceMs) / 1000, (run.ready - start) / 1000);
      if (start <= edge && edge < run.ready) this.#tick(run.output, when(edge));
      const before = playing;
      playing = new Promise((ended) => (source.onended = ended));
      await before; // One piece ahead is enough.
    }
    await playing;
    if (this.#run !== run) return false;
    this.stop(edge ?? run.ready);
    return run.ready >= to;
  }

  #tick(output, at) {
    const tone = new OscillatorNode(this.#context, { frequency: 1760 });
    tone.connect(new GainNode(this.#context, { gain: 0.15 })).connect(output);
    tone.start(at);
    tone.stop(at + 0.03);
  }
}
