// Times in milliseconds, as people read and type them.

export const clamp = (value, least, most) => Math.min(Math.max(value, least), most);

const two = (number) => String(number).padStart(2, "0");

export function short(ms) {
  const seconds = Math.floor(ms / 1000);
  const [hours, minutes] = [Math.floor(seconds / 3600), Math.floor(seconds / 60) % 60];
  return `${hours ? `${hours}:${two(minutes)}` : minutes}:${two(seconds % 60)}`;
}

export const exact = (ms) => `${short(ms)}.${Math.floor(ms / 100) % 10}`;

// 1:02:03.5, 62:03 or 3723, also from a Chinese keyboard. Null for anything else.
export function parse(text) {
  const plain = text.normalize("NFKC").replace(/[。,]/, ".").trim();
  if (!/^\d+(:[0-5]?\d){0,2}(\.\d+)?$/.test(plain)) return null;
  return Math.round(plain.split(":").reduce((sum, part) => sum * 60 + Number(part), 0) * 1000);
}
