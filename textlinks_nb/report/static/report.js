// Search, filters, the document list and the map. This file is inlined in the page, whose content
// security policy allows it by its hash. User text only ever becomes a text node.

const PAGE_SIZE = 10;
const COLOURED_CLASS_COUNT = 20; // report.css defines --c0 to --c19
const MIN_SHOWN_PROBABILITY = 0.005;

// Elements and formatting

const getElement = (id) => document.getElementById(id);
const formatCount = (count) => count.toLocaleString("en-US");
const escapePattern = (text) => text.replace(/[.*+?^${}()|[\]\\]/g, "\\$&");

function formatPercent(fraction) {
  if (fraction > 1 - MIN_SHOWN_PROBABILITY) return ">99%";
  if (fraction < MIN_SHOWN_PROBABILITY) return "<1%";
  return `${Math.round(100 * fraction)}%`;
}

/** Falsy `children` are omitted, and strings become text nodes. */
function createElement(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

const isolateText = (text) => createElement("bdi", {}, text);
const createNote = (...children) => createElement("span", { className: "note" }, children);
const insertCommas = (items) => items.flatMap((item, index) => (index ? [", ", item] : [item]));

function addCopyButton(command) {
  const code = command.firstElementChild;
  const button = createElement("button", { type: "button" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(code);
    try {
      await navigator.clipboard.writeText(code.textContent);
      button.textContent = "Copied";
    } catch {
      // The clipboard is unavailable. The command is selected, so the user can copy it.
    }
  };
  command.append(button);
}

document.querySelectorAll(".command").forEach(addCopyButton);

// The payload

/** Decodes what `ReportPayload.encode_data` wrote: gzipped JSON in base64. */
function decodePayload(base64) {
  const binary = atob(base64);
  const bytes = new Uint8Array(binary.length);
  for (let index = 0; index < binary.length; index++) bytes[index] = binary.charCodeAt(index);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Response(stream).json();
}

const {
  documents,
  totalCount,
  classNames,
  descriptions,
  codesBySize,
  hasTags,
  sourceNames,
  lists,
} = await decodePayload(getElement("data").textContent);
const recordsById = new Map(documents.map((record) => [record.id, record]));
const colourIndices = new Map(
  codesBySize.slice(0, COLOURED_CLASS_COUNT).map((code, index) => [code, index]),
);

for (const [index, record] of documents.entries()) {
  const [topCode] = record.topCodes;
  record.index = index;
  record.classes = record.label ?? record.prediction;
  record.mapClass = record.classes.includes(topCode) ? topCode : record.classes[0];
  record.shownConfidence = record.dispute?.[0].probability ?? (record.heldOut ?? record).confidence;
  record.isMisclassified =
    Boolean(record.heldOut) && `${record.heldOut.prediction}` !== `${record.label}`;
}

// Search
//
// The query and the texts are compared in a folded form, which ignores case, width, ligatures,
// accents, invisible characters, and the style of quotes and dashes. Marks that form another
// letter, as in Japanese and Hindi, are kept.

const FOLDED_LETTERS = { ß: "ss", ς: "σ", æ: "ae", œ: "oe", ø: "o", ł: "l", đ: "d", ı: "i" };
const FOLDED_LETTER = new RegExp(`[${Object.keys(FOLDED_LETTERS).join("")}]`, "g");
const IGNORED_CHARACTER =
  /[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\p{Default_Ignorable_Code_Point}]/gu;
const CHARACTER_WITH_MARKS = /.[\p{M}\u1160-\u11ff\uff9e\uff9f]*/gsu;

function foldText(text) {
  if (!/[^ -_a-~]/.test(text)) return text.toLowerCase();
  return text
    .replace(/[‘’‚‛′ʻʼ´`]/g, "'")
    .replace(/[“”„‟″«»]/g, '"')
    .normalize("NFKD")
    .toLowerCase()
    .replace(IGNORED_CHARACTER, "")
    .replace(/[\p{Pd}−]/gu, "-")
    .replace(FOLDED_LETTER, (letter) => FOLDED_LETTERS[letter])
    .normalize("NFC");
}

/** The folded words and quoted phrases of `query`. */
function parseQuery(query) {
  const matches = foldText(query)
    .replace(/\s+/g, " ")
    .matchAll(/"([^"]+)"|[^\s"]+/g);
  return [...matches].map((match) => match[1] ?? match[0]);
}

function containsWord(record, word) {
  record.foldedText ??= `${foldText(record.id)}\n${foldText(record.text)}`;
  return record.foldedText.includes(word);
}

/** The [start, end] offsets in the original `text` of each match of the folded `words`. */
function findSpans(text, words) {
  if (!words.length) return [];
  const starts = [];
  const ends = [];
  let foldedText = "";
  for (const { 0: character, index } of text.matchAll(CHARACTER_WITH_MARKS)) {
    foldedText += foldText(character);
    while (starts.length < foldedText.length) {
      starts.push(index);
      ends.push(index + character.length);
    }
  }
  const matches = foldedText.matchAll(new RegExp(words.map(escapePattern).join("|"), "g"));
  return [...matches].map((match) => [
    starts[match.index],
    ends[match.index + match[0].length - 1],
  ]);
}

// Filters

/** The distance on the map, whose aspect ratio is 4 to 3. */
const computeDistance = ({ position }, [x, y]) =>
  Math.hypot(4 * (position[0] - x), 3 * (position[1] - y));
const renderClassName = (code) => isolateText(classNames[code]);

// The filters that have no form field. Each takes its numbers from the URL.
const LINK_FILTERS = {
  cell: (labelCode, predictedCode) => ({
    description: [
      "Labelled ",
      renderClassName(labelCode),
      " and, with that hidden, predicted as ",
      renderClassName(predictedCode),
      ".",
    ],
    predicate: ({ heldOut, label }) =>
      heldOut?.prediction[0] === predictedCode && label[0] === labelCode,
  }),
  missed: (code) => ({
    description: ["Tagged ", renderClassName(code), ", which the test missed."],
    predicate: ({ heldOut, label }) =>
      heldOut && label.includes(code) && !heldOut.prediction.includes(code),
  }),
  added: (code) => ({
    description: ["Not tagged ", renderClassName(code), ", which the test added."],
    predicate: ({ heldOut, label }) => heldOut?.prediction.includes(code) && !label.includes(code),
  }),
  source: (code) => ({
    description: ["With a vote from ", isolateText(sourceNames[code]), "."],
    predicate: ({ votes }) => votes?.[code],
  }),
  area: (left, top, right, bottom) => ({
    description: ["In the area chosen on the map."],
    predicate: ({ position: [x, y] }) => left <= x && x <= right && top <= y && y <= bottom,
  }),
  near: () => ({
    description: ["The one chosen on the map, and those nearest to it."],
    predicate: () => true,
  }),
  doc: (index) => ({ description: [], predicate: (record) => record.index === index }),
};
const MAP_PARAMETERS = ["area", "near", "doc"];
const RANGE_FIELDS = { confidence: "shownConfidence", novelty: "novelty" };
const SUBSET_PREDICATES = {
  unlabelled: (record) => !record.label,
  labelled: (record) => record.label,
  accepted: (record) => record.accepted,
  review: (record) => !record.label && !record.accepted,
  mistaken: (record) => record.isMisclassified,
};
const COMPARATORS = {
  "least-confident": (first, second) => first.shownConfidence - second.shownConfidence,
  "most-confident": (first, second) => second.shownConfidence - first.shownConfidence,
  "most-novel": (first, second) => second.novelty - first.novelty,
};

/** The `predicates` that the URL's `parameters` specify, and a `description` of the link filters. */
function parseFilters(parameters) {
  const parseNumbers = (name) => parameters.get(name).split(",").map(Number);
  const linkFilters = Object.entries(LINK_FILTERS)
    .filter(([name]) => parameters.get(name))
    .map(([name, buildFilter]) => buildFilter(...parseNumbers(name)));
  const predicates = linkFilters.map(({ predicate }) => predicate);
  for (const [name, field] of Object.entries(RANGE_FIELDS)) {
    if (!parameters.get(name)) continue;
    const [low, high] = parseNumbers(name);
    predicates.push((record) => low <= record[field] && record[field] < high);
  }
  const code = Number(parameters.get("class") || NaN);
  if (code < 0) predicates.push((record) => !record.classes.length);
  if (code >= 0) predicates.push((record) => record.classes.includes(code));
  const subsetPredicate = SUBSET_PREDICATES[parameters.get("show")];
  if (subsetPredicate) predicates.push(subsetPredicate);
  return { predicates, description: linkFilters.flatMap(({ description }) => description) };
}

function findNeighbours(records, centre) {
  return records
    .map((record) => ({
      record,
      distance: record === centre ? -1 : computeDistance(record, centre.position),
    }))
    .sort((first, second) => first.distance - second.distance)
    .slice(0, PAGE_SIZE)
    .map(({ record }) => record);
}

/** The `records` that the URL's `parameters` select, in order, and what is needed to show them. */
function selectRecords(parameters) {
  const query = (parameters.get("q") ?? "").trim();
  const words = parseQuery(query);
  const { predicates, description } = parseFilters(parameters);
  predicates.push(...words.map((word) => (record) => containsWord(record, word)));
  const candidates = lists[parameters.get("show")]?.map((index) => documents[index]) ?? documents;
  let records = candidates.filter((record) => predicates.every((predicate) => predicate(record)));
  const centre = documents[parameters.get("near")];
  if (centre) records = findNeighbours(records, centre);
  const comparator = COMPARATORS[parameters.get("order")];
  if (comparator) records.sort(comparator);
  const idMatch = recordsById.get(query);
  if (records.includes(idMatch))
    records = [idMatch, ...records.filter((record) => record !== idMatch)];
  const openRecord = records.length === 1 ? records[0] : (centre ?? idMatch);
  return { records, words, description, openRecord, centre, query };
}

// Highlighting

const SPACED_SCRIPT = "[\\p{sc=Latin}\\p{sc=Cyrillic}\\p{sc=Greek}\\p{sc=Arabic}\\p{sc=Hebrew}\\d]";
const WORD_BOUNDARY = `(?:(?<!${SPACED_SCRIPT})|(?!${SPACED_SCRIPT}))`;

/** A whole-word pattern for each word in `reasonLists`, the longest first. */
function buildWordPatterns(reasonLists) {
  return reasonLists
    .flatMap((reasons) => reasons.words ?? [])
    .filter(Boolean)
    .sort((first, second) => second.length - first.length)
    .map((word) => `${WORD_BOUNDARY}${escapePattern(word)}${WORD_BOUNDARY}`);
}

/** `text` in pieces. `patternsByClass` maps a CSS class to the patterns that it marks. */
function highlightPatterns(text, patternsByClass) {
  const entries = Object.entries(patternsByClass).filter(([, patterns]) => patterns.length);
  if (!entries.length) return [text];
  const groups = entries.map(([, patterns]) => `(${patterns.join("|")})`);
  const pieces = [];
  let offset = 0;
  for (const match of text.matchAll(new RegExp(groups.join("|"), "giu"))) {
    const [className] = entries[match.slice(1).findIndex(Boolean)];
    pieces.push(text.slice(offset, match.index), createElement("mark", { className }, match[0]));
    offset = match.index + match[0].length;
  }
  return [...pieces, text.slice(offset)];
}

/** `text` in pieces, with the search `words` marked, and `patternsByClass` between them. */
function highlightText(text, words, patternsByClass = {}) {
  const pieces = [];
  let offset = 0;
  for (const [start, end] of findSpans(text, words)) {
    if (start < offset) continue; // two matches in one ligature
    pieces.push(...highlightPatterns(text.slice(offset, start), patternsByClass));
    pieces.push(createElement("mark", { className: "match" }, text.slice(start, end)));
    offset = end;
  }
  return [...pieces, ...highlightPatterns(text.slice(offset), patternsByClass)];
}

// One document
//
// A model tends to repeat a label that it was trained on. A labelled document is therefore listed
// with its held-out prediction, and a disputed one with the probabilities of its dispute.

const MAX_UNFOLDED_LENGTH = 500;
const PREVIEW_LENGTH = { min: 280, max: 320 };
const EXCERPT = { length: 200, maxMatchOffset: 25, contextLength: 12 };
const RUNNER_UP_COUNT = 2;

function renderClass(code) {
  const dot = createElement("span", { className: "dot" });
  if (colourIndices.has(code))
    dot.style.setProperty("--colour", `var(--c${colourIndices.get(code)})`);
  return createElement("span", { title: descriptions[code] }, dot, renderClassName(code));
}

const renderClassNames = (codes) =>
  codes.length ? insertCommas(codes.map(renderClassName)) : ["no tag"];

function renderReason(type, reason, className) {
  if (type === "words") return createElement("mark", { className }, isolateText(reason));
  if (type !== "documents") return isolateText(reason);
  const [name, index] = reason;
  if (index === null) return isolateText(name);
  return createElement(
    "a",
    { href: `#doc=${index}`, title: documents[index].id },
    isolateText(name),
  );
}

/** A heading for the class `code`, and its `reasons` by type. */
function renderSide(
  { code, probability, reasons, name = classNames[code] },
  className = "for",
  prefix = "For ",
) {
  const heading = createElement("p", {}, [
    prefix,
    createElement("b", {}, isolateText(name)),
    descriptions[code] && createNote(" (", isolateText(descriptions[code]), ")"),
    probability !== undefined && `, ${formatPercent(probability)}`,
  ]);
  const rows = Object.entries(reasons).map(([type, items]) => [
    createElement("dt", {}, type),
    createElement("dd", {}, insertCommas(items.map((item) => renderReason(type, item, className)))),
  ]);
  if (rows.length) return [heading, createElement("dl", {}, rows)];
  return [heading, createElement("p", { className: "note" }, "Nothing in this document.")];
}

function renderText({ text }, words, patternsByClass) {
  const paragraph = createElement("p", { className: "text", dir: "auto" });
  const showText = (end) =>
    paragraph.replaceChildren(...highlightText(text.slice(0, end), words, patternsByClass));
  if (text.length <= MAX_UNFOLDED_LENGTH) {
    showText(text.length);
    return text && paragraph;
  }
  const expandText = () => {
    showText(text.length);
    paragraph.classList.add("expanded");
  };
  showText(Math.max(text.lastIndexOf(" ", PREVIEW_LENGTH.max), PREVIEW_LENGTH.min));
  paragraph.append(
    "… ",
    createElement("button", { type: "button", onclick: expandText }, "Read on"),
  );
  return paragraph;
}

function renderDispute(record, words) {
  const [suggestion, label] = record.dispute;
  const patternsByClass = {
    for: buildWordPatterns([suggestion.reasons]),
    against: buildWordPatterns([label.reasons]),
  };
  return [
    renderText(record, words, patternsByClass),
    createElement("p", {}, createNote("According to a model that had not seen this label:")),
    renderSide(suggestion, "for"),
    renderSide(label, "against"),
  ];
}

function renderRunnersUp(probabilities, explainedCodes) {
  const items = [...probabilities]
    .filter(
      ([code, probability]) =>
        !explainedCodes.includes(code) && probability >= MIN_SHOWN_PROBABILITY,
    )
    .slice(0, RUNNER_UP_COUNT)
    .map(([code, probability]) =>
      createElement(
        "span",
        { title: descriptions[code] },
        renderClassName(code),
        ` ${formatPercent(probability)}`,
      ),
    );
  return items.length > 0 && createNote("Next likeliest: ", insertCommas(items), ". ");
}

function renderPrediction(record, words) {
  const reasonLists = JSON.parse(record.reasons);
  const probabilities = new Map(
    record.topCodes.map((code, index) => [code, record.topProbabilities[index]]),
  );
  const isUntagged = !record.prediction.length;
  const codes = isUntagged ? record.topCodes.slice(0, 1) : record.prediction;
  const prefix = isUntagged ? "No tag is likely enough. Against the likeliest, " : "For ";
  return [
    renderText(record, words, { for: buildWordPatterns(reasonLists) }),
    record.label &&
      createElement(
        "p",
        {},
        createNote("According to the final model, which has seen this label:"),
      ),
    codes.map((code, index) =>
      renderSide(
        { code, probability: probabilities.get(code), reasons: reasonLists[index] },
        "for",
        prefix,
      ),
    ),
    renderRunnersUp(probabilities, codes),
  ];
}

/** The sources that voted on a document, grouped by their answer. */
function renderVotes({ votes = {} }) {
  const groups = new Map();
  for (const [source, codes] of Object.entries(votes)) {
    if (!groups.has(`${codes}`)) groups.set(`${codes}`, { codes, names: [] });
    groups.get(`${codes}`).names.push(isolateText(sourceNames[source]));
  }
  return [...groups.values()]
    .sort((first, second) => second.names.length - first.names.length)
    .map(({ codes, names }) =>
      createElement("p", { className: "note votes" }, [
        "Voted ",
        createElement("b", {}, renderClassNames(codes)),
        " by ",
        insertCommas(names),
      ]),
    );
}

function renderDetail(record, words) {
  const body = record.dispute ? renderDispute(record, words) : renderPrediction(record, words);
  return createElement(
    "div",
    { className: "detail" },
    renderVotes(record),
    body,
    createNote(`Novelty: ${formatPercent(record.novelty)}.`),
  );
}

/** The label or prediction of `record`, with its confidence. */
function renderStatus(record) {
  const createBadge = (text, className = "badge") => createElement("span", { className }, text);
  const confidence = createElement(
    "span",
    { className: "confidence", title: "confidence" },
    formatPercent(record.shownConfidence),
  );
  const classes = record.classes.length ? record.classes.map(renderClass) : createNote("no tag");
  if (!record.label) return [record.accepted && createBadge("accepted"), classes, confidence];
  if (record.dispute) {
    const [suggestion, label] = record.dispute;
    const addsTag = hasTags && !record.label.some((code) => classNames[code] === label.name);
    const question = createNote("but ", addsTag && "also ", isolateText(suggestion.name), "?");
    return [createBadge("labelled", "badge warning"), classes, question, confidence];
  }
  if (!record.heldOut) return [createBadge("labelled"), classes];
  const outcome = record.isMisclassified
    ? ["tested as ", renderClassNames(record.heldOut.prediction)]
    : "tested right";
  return [createBadge("labelled"), classes, createNote(outcome), confidence];
}

/** One line of `text` that includes the first match of `words`. */
function renderExcerpt(text, words) {
  const matchOffset = findSpans(text, words)[0]?.[0] ?? 0;
  const contextStart = matchOffset - EXCERPT.contextLength;
  const start =
    matchOffset > EXCERPT.maxMatchOffset
      ? text.lastIndexOf(" ", contextStart) + 1 || contextStart
      : 0;
  const excerpt = (start ? "…" : "") + text.slice(start, start + EXCERPT.length);
  return createElement(
    "span",
    { className: "excerpt note", dir: "auto" },
    highlightText(excerpt, words),
  );
}

/** A collapsed row, whose detail is rendered when it is first opened. */
function renderRow(record, { words, openRecord }) {
  const id = createElement("b", {}, isolateText(record.id));
  const heading = createElement("span", { className: "heading" }, id, renderStatus(record));
  const row = createElement(
    "details",
    {},
    createElement("summary", {}, heading, renderExcerpt(record.text, words)),
  );
  row.setOpen = (isOpen) => {
    row.open = isOpen;
    if (isOpen && row.children.length === 1) row.append(renderDetail(record, words));
  };
  row.ontoggle = () => row.setOpen(row.open);
  row.setOpen(record === openRecord);
  return row;
}

// The map
//
// Selected documents are drawn in full colour. Each large class is named where its documents are
// densest, if there is room. Lengths are in CSS pixels.

const MAP_MARGIN = 14;
const DENSITY_SAMPLE_SIZE = 150;
const DOT_RADIUS = { min: 0.8, minRound: 1.6, max: 3.5 };
const DOT_OPACITY = { selected: 0.85, unselected: 0.16 };
const CAPTION = { height: 18, padding: 4, offset: 8, mapWidthPerCaption: 40 };
const RING_RADIUS = 7;

const canvas = getElement("map");
const context = canvas.getContext("2d");
const getMapSize = () => [canvas.clientWidth, canvas.clientHeight];
const getColour = (name) => getComputedStyle(canvas).getPropertyValue(`--${name}`);

function convertToPixels([x, y], [width, height]) {
  return [MAP_MARGIN + x * (width - 2 * MAP_MARGIN), MAP_MARGIN + y * (height - 2 * MAP_MARGIN)];
}

function convertToPosition(pixels) {
  return getMapSize().map(
    (length, axis) => (pixels[axis] - MAP_MARGIN) / (length - 2 * MAP_MARGIN),
  );
}

function findDensestPosition(records) {
  const step = Math.ceil(records.length / DENSITY_SAMPLE_SIZE);
  const sample = records.filter((_, index) => index % step === 0);
  const densities = sample.map(({ position }) =>
    sample.reduce((sum, other) => sum + Math.exp(-4 * computeDistance(other, position)), 0),
  );
  return sample[densities.indexOf(Math.max(...densities))]?.position;
}

const captions = [...colourIndices.keys()]
  .map((code) => ({
    name: classNames[code],
    position: findDensestPosition(documents.filter((record) => record.mapClass === code)),
  }))
  .filter(({ position }) => position);

function drawDots(records, opacity, defaultColour) {
  const mapSize = getMapSize();
  const colours = new Map(
    [...colourIndices].map(([code, index]) => [code, getColour(`c${index}`)]),
  );
  const radius = Math.min(
    DOT_RADIUS.max,
    Math.max(DOT_RADIUS.min, mapSize[0] / 6 / Math.sqrt(records.length)),
  );
  context.globalAlpha = opacity;
  for (const record of records) {
    const [x, y] = convertToPixels(record.position, mapSize);
    context.fillStyle = colours.get(record.mapClass) ?? defaultColour;
    if (radius < DOT_RADIUS.minRound) {
      context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    } else {
      context.beginPath();
      context.arc(x, y, radius, 0, 2 * Math.PI);
      context.fill();
    }
  }
  context.globalAlpha = 1;
}

function drawCaptions() {
  const mapSize = getMapSize();
  const [mapWidth] = mapSize;
  Object.assign(context, {
    font: "600 13px system-ui, sans-serif",
    textAlign: "center",
    lineJoin: "round",
    lineWidth: 4,
    strokeStyle: getColour("card"),
    fillStyle: getColour("text"),
  });
  const drawnBoxes = [];
  for (const { name, position } of captions.slice(0, mapWidth / CAPTION.mapWidthPerCaption)) {
    const halfWidth = context.measureText(name).width / 2 + CAPTION.padding;
    const [anchorX, anchorY] = convertToPixels(position, mapSize);
    const x = Math.min(Math.max(anchorX, halfWidth), mapWidth - halfWidth);
    const y = Math.max(anchorY - CAPTION.offset, MAP_MARGIN);
    const overlaps = drawnBoxes.some(
      (box) =>
        Math.abs(box.x - x) < box.halfWidth + halfWidth && Math.abs(box.y - y) < CAPTION.height,
    );
    if (overlaps || 2 * halfWidth > mapWidth / 2) continue;
    drawnBoxes.push({ x, y, halfWidth });
    context.strokeText(name, x, y);
    context.fillText(name, x, y);
  }
}

function drawRing({ position }) {
  context.strokeStyle = getColour("text");
  context.lineWidth = 2;
  context.beginPath();
  context.arc(...convertToPixels(position, getMapSize()), RING_RADIUS, 0, 2 * Math.PI);
  context.stroke();
}

let drawnMapWidth;

function drawMap({ records, centre }) {
  const [width, height] = getMapSize();
  drawnMapWidth = width;
  canvas.width = width * devicePixelRatio;
  canvas.height = height * devicePixelRatio;
  context.scale(devicePixelRatio, devicePixelRatio);
  const isFiltered = records.length < documents.length;
  const defaultColour = getColour(isFiltered ? "muted" : "grey");
  if (isFiltered) drawDots(documents, DOT_OPACITY.unselected, defaultColour);
  drawDots(records, DOT_OPACITY.selected, defaultColour);
  drawCaptions();
  if (centre || records.length === 1) drawRing(centre ?? records[0]);
}

// Pointer events on the map
//
// A click or a tap opens the nearest document that passes the form's filters. A mouse drag selects
// an area.

const TOOLTIP = { maxDistance: 0.1, width: 288, offset: 18, textLength: 100 };
const MIN_DRAG_DISTANCE = 12;

const tooltip = getElement("tooltip");
const dragBox = getElement("drag-box");
let dragStart = null;
let isDragging = false;
let clickableRecords;

function findNearestRecord({ offsetX, offsetY }) {
  const position = convertToPosition([offsetX, offsetY]);
  let nearest = { distance: Infinity };
  for (const record of clickableRecords) {
    const distance = computeDistance(record, position);
    if (distance < nearest.distance) nearest = { record, distance };
  }
  return nearest;
}

function setPixelStyles(element, values) {
  for (const [name, value] of Object.entries(values)) element.style[name] = `${value}px`;
}

/** The top left and bottom right corners of the rectangle from `dragStart` to the pointer. */
function getDragCorners({ offsetX, offsetY }) {
  const [startX, startY] = dragStart;
  return [
    [Math.min(startX, offsetX), Math.min(startY, offsetY)],
    [Math.max(startX, offsetX), Math.max(startY, offsetY)],
  ];
}

function updateTooltip(event) {
  const { record, distance } = findNearestRecord(event);
  if (distance >= TOOLTIP.maxDistance) return;
  tooltip.hidden = false;
  tooltip.replaceChildren(
    createElement("b", {}, isolateText(record.id)),
    " · ",
    ...renderClassNames(record.classes),
    createElement(
      "span",
      { className: "excerpt", dir: "auto" },
      record.text.slice(0, TOOLTIP.textLength),
    ),
  );
  const left = Math.max(0, Math.min(event.offsetX, canvas.clientWidth - TOOLTIP.width));
  setPixelStyles(tooltip, { left, top: event.offsetY + TOOLTIP.offset });
}

function updateDragBox(event) {
  const [[left, top], [right, bottom]] = getDragCorners(event);
  isDragging = right - left + bottom - top > MIN_DRAG_DISTANCE;
  dragBox.hidden = !isDragging;
  setPixelStyles(dragBox, { left, top, width: right - left, height: bottom - top });
}

canvas.onpointerdown = (event) => {
  isDragging = false;
  if (event.pointerType !== "mouse" || event.button) return;
  dragStart = [event.offsetX, event.offsetY];
  canvas.setPointerCapture(event.pointerId);
};
canvas.onpointermove = (event) => {
  tooltip.hidden = true;
  if (dragStart) updateDragBox(event);
  else if (event.pointerType === "mouse") updateTooltip(event);
};
canvas.onpointerup = (event) => {
  if (isDragging) {
    const coordinates = getDragCorners(event).flatMap(convertToPosition);
    setMapParameter(
      "area",
      coordinates.map((coordinate) => coordinate.toFixed(4)),
    );
  }
  dragStart = null;
  dragBox.hidden = true;
};
canvas.onpointerleave = () => {
  tooltip.hidden = true;
};
canvas.onclick = (event) => {
  const { record } = findNearestRecord(event);
  if (record && !isDragging) setMapParameter("near", record.index);
};

// The list

const form = getElement("filters");
const list = getElement("list");
let selection;

function renderCount({ records, description, query }) {
  const total = records.length < documents.length ? ` of ${formatCount(documents.length)}` : "";
  const noun = documents.length === 1 ? "document" : "documents";
  const isSample = documents.length < totalCount;
  const advice = `Try fewer ${query ? "words or " : ""}filters.`;
  return [
    createElement("b", {}, `${formatCount(records.length)}${total} ${noun}`),
    isSample ? ` in this page, which is a sample of all ${formatCount(totalCount)}. ` : ". ",
    createNote(description, !records.length && ` ${advice}`),
  ];
}

function appendRows(rowCount) {
  const start = list.children.length;
  list.append(
    ...selection.records
      .slice(start, start + rowCount)
      .map((record) => renderRow(record, selection)),
  );
  const remainingCount = selection.records.length - list.children.length;
  const button = getElement("more");
  button.hidden = !remainingCount;
  button.textContent = `Show ${Math.min(remainingCount, PAGE_SIZE)} more (${formatCount(remainingCount)} not shown)`;
}

function omitParameters(parameters, names) {
  return new URLSearchParams([...parameters].filter(([name]) => !names.includes(name)));
}

function showSelection(parameters) {
  selection = selectRecords(parameters);
  const formParameters = omitParameters(parameters, MAP_PARAMETERS);
  const hasMapFilter = `${formParameters}` !== `${parameters}`;
  clickableRecords = hasMapFilter ? selectRecords(formParameters).records : selection.records;
  getElement("clear").hidden = !`${parameters}`;
  for (const hint of document.querySelectorAll("[data-show]")) {
    hint.hidden = hint.dataset.show !== parameters.get("show");
  }
  getElement("count").replaceChildren(...renderCount(selection));
  list.replaceChildren();
  appendRows(PAGE_SIZE);
  drawMap(selection);
}

// Navigation
//
// The filters are in the URL's fragment. Each history entry also holds the list state: the rows
// that are shown and open, and the scroll offset. Back, Forward and a reload restore it.

const SAVE_DELAY_MS = 400; // browsers limit the rate of replaceState
let saveTimer;

const readParameters = () =>
  new URLSearchParams(location.hash.includes("=") ? location.hash.slice(1) : "");
const formatFragment = (parameters) => `#${`${parameters}` || "show="}`;

function saveListState() {
  clearTimeout(saveTimer);
  const rows = [...list.children].map((row) => ({
    isOpen: row.open,
    isExpanded: Boolean(row.querySelector(".expanded")),
    isFocused: row.contains(document.activeElement),
  }));
  history.replaceState({ rows, scrollY }, "");
}

function scheduleSave() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveListState, SAVE_DELAY_MS);
}

function restoreListState({ rows, scrollY }) {
  appendRows(Math.max(0, rows.length - list.children.length));
  for (const [index, row] of [...list.children].slice(0, rows.length).entries()) {
    const { isOpen, isExpanded, isFocused } = rows[index];
    row.setOpen(isOpen);
    if (isExpanded) row.querySelector(".text button")?.click();
    if (isFocused) row.firstElementChild.focus({ preventScroll: true });
  }
  scrollTo(0, scrollY);
}

function applyLocation() {
  const parameters = readParameters();
  for (const field of form.elements) field.value = parameters.get(field.name) ?? "";
  showSelection(parameters);
  if (history.state) restoreListState(history.state);
}

function navigateTo(fragment) {
  saveListState();
  history.pushState(null, "", fragment);
  applyLocation();
}

function setMapParameter(name, value) {
  const parameters = omitParameters(readParameters(), MAP_PARAMETERS);
  parameters.set(name, value);
  navigateTo(formatFragment(parameters));
  getElement("status").scrollIntoView({ block: "nearest" });
}

function handleFormInput() {
  const parameters = omitParameters(readParameters(), ["near", "doc"]);
  for (const { name, value } of form.elements) {
    if (value) parameters.set(name, value);
    else parameters.delete(name);
  }
  history.replaceState(null, "", formatFragment(parameters));
  showSelection(parameters);
}

function handleLinkClick(event) {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  if (!link.hash.includes("=")) {
    getElement(link.hash.slice(1)).scrollIntoView(); // a link to a section keeps the filters
    return;
  }
  navigateTo(link.hash);
  const isMapBesideList = getComputedStyle(canvas.parentNode).position === "sticky";
  getElement(isMapBesideList ? "documents" : "status").scrollIntoView();
  getElement("count").focus({ preventScroll: true });
}

history.scrollRestoration = "manual";
for (const type of ["scroll", "click", "toggle"]) addEventListener(type, scheduleSave, true);
addEventListener("popstate", applyLocation);
document.addEventListener("click", handleLinkClick);
form.oninput = handleFormInput;
form.onsubmit = (event) => event.preventDefault();
getElement("more").onclick = () => appendRows(PAGE_SIZE);
getElement("clear").onclick = () => {
  navigateTo("#documents");
  form.elements.q.focus({ preventScroll: true });
};
matchMedia("(prefers-color-scheme: dark)").onchange = () => drawMap(selection);

getElement("loading").hidden = true;
getElement("interactive").hidden = false;
applyLocation();
new ResizeObserver(() => {
  if (drawnMapWidth !== canvas.clientWidth) drawMap(selection);
}).observe(canvas);
if (`${readParameters()}` && !history.state) getElement("documents").scrollIntoView();
