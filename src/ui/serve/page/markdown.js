// Markdown as nodes: headings, lists, quotes, tables, code, emphasis and links.
// HTML stays text, and an image becomes a link, since loading it would send data out unasked.

import { element } from "./dom.js";

const FENCE = /^(\s*)(`{3,}(?=[^`]*$)|~{3,})/;
const HEADING = /^ {0,3}(#{1,6})\s+(.*)/;
const RULE = /^ {0,3}([-*_])( *\1){2,} *$/;
const QUOTE = /^ {0,3}> ?/;
const ITEM = /^(\s*)([-*+]|\d{1,9}[.)]) +/;
const TABLE_RULE = /^(?=.*\|)(?=.*-)[\s|:-]+$/;
const MAX_NESTING = 12;
const INLINE = new RegExp(
  [
    /\\(?<escaped>[!-/:-@[-`{-~])/,
    /(?<ticks>`{1,3})(?<code>.{1,2000}?)\k<ticks>(?!`)/,
    /!?\[(?<label>[^\]\n]{0,500})\]\((?<href>(?:[^\s()]|\([^\s()]*\)){1,2000})\)/,
    /(?<bare>https?:\/\/[^\s<>]*[^\s<>.,;:!?)"'*。，）])/,
    /\*\*(?<strong>\S.{0,2000}?)\*\*(?!\*)/,
    /~~(?<del>\S.{0,2000}?)~~/,
    /(?<![A-Za-z0-9])\*(?<em>[^\s*](?:[^*\n]{0,2000}[^\s*])?)\*/,
    /(?<!\w)_(?<underscored>[^\s_][^_\n]{0,2000})_(?!\w)/,
  ].map((pattern) => pattern.source).join("|"),
  "g",
);

/** @param {string} text */
export function markdown(text) {
  return blocks(text.split(/\r?\n/), 0);
}

/**
 * @param {string[]} lines Used up as they are read.
 * @param {number} depth
 * @returns {HTMLElement[]}
 */
function blocks(lines, depth) {
  if (depth > MAX_NESTING) return [element("p", "", lines.join("\n"))];
  const nodes = [];
  while (lines.length) {
    if (lines[0].trim()) nodes.push(block(lines, depth));
    else lines.shift();
  }
  return nodes;
}

/**
 * @param {string[]} lines
 * @param {number} depth
 * @returns {HTMLElement}
 */
function block(lines, depth) {
  const [first] = lines;
  const fence = FENCE.exec(first);
  if (fence) {
    lines.shift();
    const closing = new RegExp(`^\\s*${fence[2]}+\\s*$`);
    const code = takeWhile(lines, (line) => !closing.test(line));
    lines.shift();
    const text = code.map((line) => outdent(line, fence[1].length)).join("\n");
    return element("pre", "", element("code", "", text));
  }
  const heading = HEADING.exec(first);
  if (heading) {
    lines.shift();
    // The page's title and the task take the first two levels.
    const tag = /** @type {const} */ (["h3", "h4", "h5"])[heading[1].length - 1] ?? "h6";
    return element(tag, "", ...inline(heading[2]));
  }
  if (RULE.test(first)) {
    lines.shift();
    return element("hr");
  }
  if (QUOTE.test(first)) {
    const quoted = takeWhile(lines, (line) => QUOTE.test(line));
    return element("blockquote", "", ...blocks(quoted.map((line) => line.replace(QUOTE, "")), depth + 1));
  }
  if (ITEM.test(first)) return list(lines, depth);
  if (startsTable(first, lines[1])) return table(lines);
  const paragraph = takeWhile(lines, (line, next) => {
    const opens = [FENCE, HEADING, RULE, QUOTE, ITEM].some((start) => start.test(line));
    return line.trim() !== "" && !opens && !startsTable(line, next);
  });
  return element("p", "", ...inline(paragraph.join("\n")));
}

/**
 * @param {string[]} lines
 * @param {number} depth
 */
function list(lines, depth) {
  const start = parseInt(lines[0]);
  const node = element(isNaN(start) ? "ul" : "ol");
  if (!isNaN(start)) node.setAttribute("start", String(start));
  for (let item; (item = ITEM.exec(lines[0] ?? "")) && isNaN(parseInt(item[2])) === isNaN(start); ) {
    const [{ length: width }, { length: indent }] = item;
    const own = lines.splice(0, 1)[0].slice(width);
    const inner = takeWhile(lines, (line) => !line.trim() || line.search(/\S/) > indent);
    const content = [own, ...inner.map((line) => outdent(line, width))];
    node.append(element("li", "", ...blocks(content, depth + 1)));
  }
  return node;
}

/**
 * @param {string} line
 * @param {string | undefined} next
 */
function startsTable(line, next) {
  return line.includes("|") && TABLE_RULE.test(next ?? "");
}

/** @param {string[]} lines */
function table(lines) {
  const [head, , ...body] = takeWhile(lines, (line) => line.includes("|"));
  /** @type {(line: string, tag: "th" | "td") => HTMLElement} */
  const row = (line, tag) => {
    const cells = line.trim().replace(/^\||(?<!\\)\|$/g, "").split(/(?<!\\)\|/);
    return element("tr", "", ...cells.map((cell) => element(tag, "", ...inline(cell.trim()))));
  };
  return element("div", "table", element("table", "", row(head, "th"), ...body.map((line) => row(line, "td"))));
}

/**
 * @param {string} text
 * @returns {(Node | string)[]}
 */
function inline(text) {
  const nodes = [];
  let end = 0;
  for (const match of text.matchAll(INLINE)) {
    const { escaped, code, label, href, bare, strong, del, em, underscored } = match.groups ?? {};
    nodes.push(text.slice(end, match.index));
    end = match.index + match[0].length;
    if (escaped) nodes.push(escaped);
    else if (code) nodes.push(element("code", "", code));
    else if (href) nodes.push(link(href, label ? inline(label) : [href]) ?? match[0]);
    else if (bare) nodes.push(link(bare, [bare]) ?? bare);
    else if (strong) nodes.push(element("strong", "", ...inline(strong)));
    else if (del) nodes.push(element("del", "", ...inline(del)));
    else nodes.push(element("em", "", ...inline(em ?? underscored)));
  }
  return [...nodes, text.slice(end)];
}

/**
 * @param {string} href
 * @param {(Node | string)[]} label
 */
function link(href, label) {
  if (!/^(https?:\/\/|mailto:)/i.test(href)) return null;
  return Object.assign(element("a", "", ...label), { href, title: href, target: "_blank", rel: "noreferrer" });
}

/**
 * @param {string[]} lines
 * @param {(line: string, next: string | undefined) => boolean} fits
 */
function takeWhile(lines, fits) {
  const end = lines.findIndex((line, index) => !fits(line, lines[index + 1]));
  return lines.splice(0, end < 0 ? lines.length : end);
}

/**
 * @param {string} line
 * @param {number} width
 */
function outdent(line, width) {
  return line.slice(Math.min(width, line.length - line.trimStart().length));
}
