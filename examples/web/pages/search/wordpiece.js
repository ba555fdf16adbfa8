// The tokenizer of uncased BERT models.

const SPECIAL = /(\[(?:PAD|UNK|CLS|SEP|MASK)\])/;
const INVISIBLE = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\uFFFD]/gu;
const PUNCTUATION = String.raw`\p{P}$+<=>^\x60|~`;
const IDEOGRAPHS =
  String.raw`\u3400-\u4DBF\u4E00-\u9FFF\uF900-\uFAFF` +
  String.raw`\u{20000}-\u{2A6DF}\u{2A700}-\u{2B81F}\u{2B920}-\u{2CEAF}\u{2F800}-\u{2FA1F}`;
const WORD = new RegExp(`[${PUNCTUATION}${IDEOGRAPHS}]|[^\\s${PUNCTUATION}${IDEOGRAPHS}]+`, "gu");
const LONGEST_WORD = 100;
const MOST_TOKENS = 128;

/**
 * @param {string[]} vocabulary each piece, at the position of its id
 * @returns {(text: string) => number[]} gives ids between [CLS] and [SEP], and drops the end of a long text
 */
export function createTokenizer(vocabulary) {
  const ids = new Map(vocabulary.map((piece, id) => [piece, id]));

  /**
   * Takes the longest known piece, again and again.
   * @param {string} word
   */
  function pieces(word) {
    if ([...word].length > LONGEST_WORD) return ["[UNK]"];
    const found = [];
    for (let start = 0, end; start < word.length; start = end) {
      const prefix = start ? "##" : "";
      end = word.length;
      while (end > start && !ids.has(prefix + word.slice(start, end))) end--;
      if (end === start) return ["[UNK]"];
      found.push(prefix + word.slice(start, end));
    }
    return found;
  }

  return (text) => {
    const tokens = text.split(SPECIAL).flatMap((part, i) => (i % 2 ? [part] : words(part).flatMap(pieces)));
    return ["[CLS]", ...tokens.slice(0, MOST_TOKENS - 2), "[SEP]"].map((token) => Number(ids.get(token)));
  };
}

/** @param {string} text */
function words(text) {
  const plain = text
    .replace(INVISIBLE, "")
    .normalize("NFD")
    .replace(/\p{Mn}/gu, "");
  const lower = Array.from(plain, (letter) => letter.toLowerCase()).join(""); // one by one: no final sigma
  return [...(lower.match(WORD) ?? [])];
}
