// A text is cut into spans only between whole characters, as a reader sees them. A letter with its vowel marks, a flag
// and a family of emoji are each one such character, however many tokens they are made of.

const graphemes = new Intl.Segmenter();
const HAS_NO_WIDTH = /^\p{Default_Ignorable_Code_Point}+$/u;

// From each token's share of a text, to runs of that text, each with the positions of the tokens that share it.
function runsOf(texts) {
  const runs = [];
  for (const character of charactersOf(texts)) {
    const last = runs.at(-1);
    if (last && last.positions.join() === character.positions.join()) {
      last.text += character.text;
    } else {
      runs.push(character);
    }
  }
  return runs;
}

function charactersOf(texts) {
  const owners = ownersOf(texts);
  const characters = [];
  for (const { segment, index } of graphemes.segment(texts.join(""))) {
    const positions = owners.slice(index, index + segment.length).flat();
    const last = characters.at(-1);
    // A span with no width could not be clicked, so such a character goes with its neighbour.
    if (last && (HAS_NO_WIDTH.test(segment) || HAS_NO_WIDTH.test(last.text))) {
      last.text += segment;
      last.positions = [...new Set([...last.positions, ...positions])];
    } else {
      characters.push({ text: segment, positions: [...new Set(positions)] });
    }
  }
  return characters.length ? characters : [{ text: "", positions: texts.map((_, position) => position) }];
}

// For each code unit of the text, the positions of its tokens. One with no text is the start of the next character.
function ownersOf(texts) {
  const owners = [];
  let waiting = [];
  texts.forEach((text, position) => {
    waiting.push(position);
    for (let unit = 0; unit < text.length; unit++) {
      owners.push(unit === 0 ? waiting : [position]);
    }
    waiting = text ? [] : waiting;
  });
  owners.at(-1)?.push(...waiting);
  return owners;
}
