// The front end of `Labeller`: one ES module for anywidget, with no build step and no network
// access. The kernel holds the state. The browser keeps only the typed text, the ticked tags and
// the highlighted class.

const REPLY_TIMEOUT_MS = 4000;
const INPUT_DELAY_MS = 150; // after a document appears, until an answer for it is accepted
const SHORTCUT_COUNT = 9;
const MAX_MATCH_COUNT = 50;
const MIN_AUDIT_SIZE = 30;
const RECOMMENDED_AUDIT_SIZE = 150;
const AUDIT_VIEW = "Audit";
const CONFLICT_VIEW = "Conflicts";
const LABELLING_VIEWS = ["Best to label next", "Least certain", "Most certain"];
const REVIEW_VIEWS = ["Suspect labels", "Labelled", AUDIT_VIEW];

// Elements and formatting

const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
const formatNumber = (count) => count.toLocaleString("en");
const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
const foldName = (name) => name.normalize("NFKC").toLowerCase().trim().replace(/\s+/g, " ");

/** Strings in `children` become text nodes, so no text is parsed as HTML. */
function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return element;
}

/** `selector` is a tag and its CSS classes without their prefix, as in "span.note". */
function createElement(selector, attributes = {}, ...children) {
  const [tag, ...classNames] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classNames.map((name) => `tlw-${name}`));
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "barWidth") element.style.setProperty("--bar-width", formatPercent(value));
    else if (value === true) element.setAttribute(name, "");
    else if ((value ?? false) !== false) element.setAttribute(name, value);
  }
  return setChildren(element, children);
}

const isolateText = (text) => createElement("bdi", {}, text);
const createKey = (name) => createElement("kbd", { "aria-hidden": "true" }, name);
const createNote = (...children) => createElement("span.note", {}, children);
const createHeading = (...children) => createElement("h4", {}, children);
const createButton = (attributes, ...children) =>
  createElement("button", { type: "button", ...attributes }, children);

const getClassNames = ({ progress }) => progress.classes.map(([name]) => name);
const isFiltered = ({ view, filter }) =>
  view !== AUDIT_VIEW &&
  Boolean(
    filter.class_name || filter.words || filter.min_confidence > 0 || filter.max_confidence < 100,
  );

/**
 * Sends commands to the kernel, and holds the `state` to show.
 *
 * An answer shows the next document at once, as a `preview`. If the kernel cannot save the label,
 * or does not reply, the previous document returns. One command may be queued during a preview.
 */
class Connection {
  constructor(model, onNewTurn, onChange) {
    Object.assign(this, { model, onNewTurn, onChange, requestId: null, isInputDelayed: false });
  }

  get isBusy() {
    return Boolean(this.requestId) || this.isInputDelayed;
  }

  get acceptsAnswer() {
    return !this.isInputDelayed && (!this.requestId || (this.preview && !this.queued));
  }

  sendCommand(command) {
    const { turn, next } = this.kernelState;
    const classNames = getClassNames(this.kernelState);
    const isKnownClass = (name) => name === null || classNames.includes(name);
    const advances =
      command.do === "skip" ||
      (command.do === "label" && [command.label].flat().every(isKnownClass));
    const requestId = Math.random().toString(36);
    clearTimeout(this.replyTimer);
    this.replyTimer = setTimeout(
      () => this.updateState({ hasTimedOut: true, preview: null }),
      REPLY_TIMEOUT_MS,
    );
    this.updateState({ requestId, preview: advances ? next : null, queued: null });
    this.model.send({ ...command, turn, next_turn: this.preview?.turn, request_id: requestId });
  }

  /** Sends `command`, or queues it during a preview. It is dropped while another is pending. */
  submitCommand(command) {
    if (!this.requestId) this.sendCommand(command);
    else if (this.preview) this.queued ??= { command, turn: this.state.turn };
  }

  /** Submits a `command` that labels the document, unless that has only just appeared. */
  submitAnswer(command) {
    if (this.acceptsAnswer) this.submitCommand(command);
  }

  receiveState() {
    const { queued, requestId } = this;
    const kernelState = this.model.get("state");
    if (!requestId || kernelState.request_id === this.kernelState.request_id) {
      this.updateState({ kernelState });
      return;
    }
    clearTimeout(this.replyTimer);
    this.updateState({
      kernelState,
      requestId: null,
      hasTimedOut: false,
      preview: null,
      queued: null,
    });
    if (queued?.turn === kernelState.turn) this.sendCommand(queued.command);
  }

  updateState(changes) {
    const previousTurn = this.state?.turn;
    Object.assign(this, changes);
    this.state = { ...this.kernelState, ...(this.preview && { ...this.preview, question: null }) };
    if (this.state.turn !== previousTurn) {
      this.isInputDelayed = true;
      clearTimeout(this.inputTimer);
      this.inputTimer = setTimeout(
        () => this.updateState({ isInputDelayed: false }),
        INPUT_DELAY_MS,
      );
      this.onNewTurn();
    }
    this.onChange();
  }
}

// Choosing a class

/** The `names` that contain every word of `typedText`, the closest first. */
function matchNames(names, typedText) {
  const query = foldName(typedText);
  const rankName = (name) =>
    [name === typedText, foldName(name) === query, foldName(name).startsWith(query), true].indexOf(
      true,
    );
  return names
    .filter((name) => query.split(" ").every((word) => foldName(name).includes(word)))
    .sort((first, second) => rankName(first) - rankName(second))
    .slice(0, MAX_MATCH_COUNT);
}

/** Whether a word of `name` starts as `query` does. No word of "transport" starts with "sport". */
function hasWordPrefix(name, query) {
  const [prefix] = query.split(/[^\p{L}\p{N}]/u);
  return ` ${foldName(name).replace(/[^\p{L}\p{N}]/gu, " ")}`.includes(` ${prefix}`);
}

/** The search box, and the classes that it offers for the current document. */
class ClassPicker {
  constructor(connection, onChange) {
    this.connection = connection;
    this.searchBox = createElement("input.search", {
      "aria-label": "Find or add a class",
      autocomplete: "off",
      oninput: () => {
        this.cursor = null;
        onChange();
      },
    });
  }

  get state() {
    return this.connection.state;
  }

  get typedText() {
    return this.searchBox.value.trim();
  }

  /** Digits are shortcuts unless a class name starts with one. */
  get hasShortcuts() {
    return !getClassNames(this.state).some((name) => /^\d/.test(name));
  }

  get options() {
    const { card, has_tags: hasTags } = this.state;
    if (!card) return [];
    const query = foldName(this.typedText);
    const probabilities = new Map(card.choices);
    const tickedTags = hasTags ? this.chosenNames : [];
    const otherNames = query || this.showsAll ? getClassNames(this.state) : [];
    const names = [...new Set([...probabilities.keys(), ...tickedTags, ...otherNames])];
    const options = query ? this.searchNames(names, query) : names.map((name) => ({ name }));
    return options.map((option) => ({ ...option, probability: probabilities.get(option.name) }));
  }

  /**
   * The options for a non-empty `query`, which include the typed text as a new class.
   *
   * A single digit offers the class with that shortcut first. A provisional class matches only its
   * exact name, so that a typo is not offered as the completion of its correction.
   */
  searchNames(names, query) {
    const { card } = this.state;
    const candidates = names.filter(
      (name) => name === this.typedText || !card.provisional.includes(name),
    );
    const shortcutName = this.hasShortcuts && /^[1-9]$/.test(query) && card.choices[query - 1]?.[0];
    const matches = matchNames(candidates, this.typedText);
    const options = [...new Set(shortcutName ? [shortcutName, ...matches] : matches)].map(
      (name) => ({ name }),
    );
    if (options.some(({ name }) => foldName(name) === query)) return options;
    const newOption = { name: this.typedText, isNew: true };
    const prefersExisting = shortcutName || matches.some((name) => hasWordPrefix(name, query));
    return prefersExisting ? [...options, newOption] : [newOption, ...options];
  }

  get highlightedName() {
    if (this.cursor !== null || this.typedText) return this.options[this.cursor ?? 0]?.name;
    return this.state.has_tags ? undefined : this.chosenNames[0];
  }

  /** The class, or the list of tags, that Accept would record. */
  get label() {
    if (!this.state.has_tags) return this.highlightedName;
    return [
      ...new Set(this.typedText ? [...this.chosenNames, this.highlightedName] : this.chosenNames),
    ];
  }

  resetChoice() {
    this.clearSearch();
    this.chosenNames = [...(this.state.card?.chosen ?? [])];
    this.showsAll = false;
  }

  clearSearch() {
    this.searchBox.value = "";
    this.cursor = null;
  }

  /** Ticks or unticks the tag `name`. A tag that was searched for is always ticked. */
  toggleTag(name) {
    const otherNames = this.chosenNames.filter((other) => other !== name);
    const unticks = this.chosenNames.includes(name) && !this.typedText;
    this.chosenNames = unticks ? otherNames : [...otherNames, name];
  }

  moveCursor(step) {
    const names = this.options.map(({ name }) => name);
    this.cursor = Math.max(
      0,
      Math.min(names.length - 1, names.indexOf(this.highlightedName) + step),
    );
  }
}

// Keys
//
// Each function returns the action for a key, or a falsy value to leave the key to the browser.
// No letter is a command, so a class name can be typed at any time.

const ignoreKey = () => {};

function getQuestionAction({ connection, state }, key) {
  const [, command] = state.question.answers[key === "Enter" ? 0 : key - 1] ?? [];
  if (command) return () => connection.submitAnswer(command);
  if (key === "Escape" || key === "Backspace")
    return () => connection.submitCommand({ do: "dismiss" });
  return key !== "Tab" && ignoreKey;
}

/** The keys that also work in the search box. */
function getPickerAction(app, key) {
  const { picker, state } = app;
  const togglesTag = state.has_tags && (picker.typedText || picker.cursor !== null);
  return {
    Enter: () => (togglesTag ? app.pickClass(picker.highlightedName) : app.acceptLabel()),
    Escape: () => (state.has_tags && !togglesTag ? app.clearTags() : app.clearSearch()),
    ArrowUp: () => app.moveCursor(-1),
    ArrowDown: () => app.moveCursor(1),
  }[key];
}

function getDigitAction(app, digit) {
  const { picker, state } = app;
  if (picker.hasShortcuts) return () => app.pickClass(picker.options[digit - 1]?.name);
  const names = getClassNames(state).filter((name) => name.startsWith(digit));
  return names.length === 1 && names[0] === digit && (() => app.pickClass(digit));
}

function getShortcutAction(app, key) {
  const { connection, picker, state } = app;
  const digitAction = /^\d$/.test(key) && getDigitAction(app, key);
  if (digitAction) return digitAction;
  if (/^[\d\p{L}]$/u.test(key)) {
    picker.searchBox.focus(); // the browser then types the character there
    return null;
  }
  return {
    "/": () => picker.searchBox.focus(),
    " ": () => connection.submitCommand({ do: "skip" }),
    ArrowRight: () => connection.submitCommand({ do: "skip" }),
    ArrowLeft: () => connection.submitCommand({ do: "back" }),
    Backspace: () => connection.submitCommand({ do: "undo" }),
    Delete: () => state.card?.label && connection.submitAnswer({ do: "label", label: null }),
  }[key];
}

function getKeyAction(app, { key, target, shiftKey, ctrlKey, metaKey, altKey }) {
  if (shiftKey && key === "Enter") return ignoreKey; // meant to run a notebook cell
  if (ctrlKey || metaKey || altKey) {
    const isUndo = key === "z" && !altKey && !target.matches("input");
    return isUndo && (() => app.connection.submitCommand({ do: "undo" }));
  }
  const isSearching = target === app.picker.searchBox;
  if (target.matches("input, select") && !isSearching) return null;
  if (target.matches("button, summary") && (key === "Enter" || key === " ")) return null;
  if (app.state.question) return getQuestionAction(app, key);
  return getPickerAction(app, key) ?? (!isSearching && getShortcutAction(app, key));
}

/** A key that is held down acts once, except those that move the cursor. */
function handleKeyDown(app, event) {
  event.stopPropagation();
  const action = !event.isComposing && getKeyAction(app, event);
  if (!action) return;
  event.preventDefault();
  if (!event.repeat || ["ArrowUp", "ArrowDown"].includes(event.key)) action();
}

/** A double click on any button acts once. */
function ignoreRepeatedClick(event) {
  if (event.detail < 2 || !event.target.closest("button")) return;
  event.preventDefault();
  event.stopPropagation();
}

// The document and its classes

const EMPTY_VIEW_MESSAGES = {
  "Suspect labels": "No label looks wrong now.",
  [CONFLICT_VIEW]: "No unlabelled document has conflicting votes.",
  Labelled: "There are no more labelled documents.",
};

function renderHeader({ card, remaining_count: remainingCount }) {
  if (!card) return null;
  return [
    createElement("div.line", {}, [
      createElement("bdi.id", {}, card.id),
      card.label && createElement("bdi.badge", {}, card.label),
      createNote(`${formatNumber(remainingCount)} left`),
    ]),
    card.warning && createElement("p.warning", {}, card.warning),
    card.votes.length > 0 &&
      createElement("p.votes", {}, [
        createNote("Votes "),
        card.votes.map(([answer, sources]) => [
          createElement("bdi.reason", {}, answer),
          createNote(" ", isolateText(sources), " "),
        ]),
      ]),
  ];
}

function renderText(state) {
  const { card, reasons, view } = state;
  if (!card) {
    const message = isFiltered(state)
      ? "No more documents match the filter."
      : EMPTY_VIEW_MESSAGES[view];
    return createElement("p.empty", {}, message ?? "Every document has a label.");
  }
  const segments = reasons?.segments ?? [];
  const markedLength = segments.reduce((length, [text]) => length + text.length, 0);
  return [
    segments.map(([text, side]) => (side ? createElement(`mark.${side}`, {}, text) : text)),
    card.text.slice(markedLength),
    !card.text.trim() && createNote("This document has no text."),
    card.omitted_length > 0 &&
      createNote(` … and ${formatCount(card.omitted_length, "more character")}.`),
  ];
}

function renderOption(app, { name, probability, isNew }, index) {
  const { picker } = app;
  const hasTags = app.state.has_tags;
  const isTicked = picker.chosenNames.includes(name);
  const hasShortcut = index < SHORTCUT_COUNT && !picker.typedText && picker.hasShortcuts;
  const attributes = {
    class: "tlw-choice",
    tabindex: -1,
    barWidth: probability ?? 0,
    onclick: () => app.pickClass(name),
    "aria-pressed": hasTags && `${isTicked}`,
    "data-highlighted": name === picker.highlightedName,
  };
  return createButton(attributes, [
    createKey(hasShortcut ? index + 1 : ""),
    hasTags && createElement("span.tick", { "aria-hidden": "true" }, isTicked && "✓"),
    createElement(
      "span.name",
      {},
      isNew && createNote(`New ${hasTags ? "tag" : "class"}: `),
      isolateText(name),
    ),
    typeof probability === "number" && createNote(formatPercent(probability)),
  ]);
}

function renderQuestion({ connection, state: { question } }) {
  const createAnswer = (key, text, onclick) =>
    createButton({ class: "tlw-choice", onclick }, createKey(key), text);
  return createElement("div.question", { role: "alert" }, [
    createElement("p", {}, question.text),
    question.answers.map(([text, command], index) =>
      createAnswer(index + 1, isolateText(text), () => connection.submitAnswer(command)),
    ),
    createAnswer("Esc", "Cancel", () => connection.submitCommand({ do: "dismiss" })),
  ]);
}

function renderChoices(app) {
  const { question, progress, card } = app.state;
  if (question) return renderQuestion(app);
  const { options, typedText } = app.picker;
  const hiddenCount = card && !typedText ? progress.classes.length - options.length : 0;
  return [
    options.map((option, index) => renderOption(app, option, index)),
    hiddenCount > 0 &&
      createButton(
        { class: "tlw-link", onclick: () => app.showAllClasses() },
        `Show ${formatNumber(hiddenCount)} more`,
      ),
  ];
}

/** The Accept button always names what it will record. */
function renderActions(app) {
  const { connection, state } = app;
  const { card } = state;
  const { label } = app.picker;
  const labelText = state.has_tags ? label.join(", ") || "no tag" : label;
  const verb = card?.label && `${label}` === `${card.chosen}` ? "Keep" : "Accept";
  const canAccept = card && !state.question && labelText !== undefined;
  const acceptText = canAccept
    ? [`${verb} `, createElement("b", {}, isolateText(labelText))]
    : "Accept";
  const createAction = (text, key, isEnabled, onclick) =>
    createButton({ disabled: !isEnabled, onclick }, text, createKey(key));
  return [
    createButton({ class: "tlw-accept", disabled: !canAccept, onclick: () => app.acceptLabel() }, [
      createElement("span", {}, acceptText),
      createKey("Enter"),
    ]),
    state.has_tags &&
      createAction("Clear tags", "Esc", canAccept && label.length, () => app.clearTags()),
    createAction("Back", "←", state.can_go_back, () => connection.submitCommand({ do: "back" })),
    createAction("Skip", "→", card, () => connection.submitCommand({ do: "skip" })),
    createAction("Undo", "⌫", state.can_undo, () => connection.submitCommand({ do: "undo" })),
    card?.label &&
      createAction("Remove label", "Del", true, () =>
        connection.submitAnswer({ do: "label", label: null }),
      ),
    createElement("span.note.hint", {}, "Click here to use the keys"),
  ];
}

function renderStatus({ connection, state }) {
  if (!connection.hasTimedOut)
    return createElement(state.has_failed ? "span.warning" : "span", {}, state.message);
  return createElement("span.warning", {}, [
    "The kernel has not answered, so this is not saved yet. ",
    "If it was restarted, run the cell again.",
  ]);
}

function renderFitStatus({ connection, state: { progress } }) {
  if (progress.is_fitting) return createNote("Learning…");
  if (!progress.pending_count) return null;
  const attributes = {
    class: "tlw-link",
    onclick: () => connection.submitCommand({ do: "refit" }),
  };
  return createButton(attributes, `Learn from ${formatCount(progress.pending_count, "change")}`);
}

// Reasons, links and progress

function renderAuditNotice({ progress, skipped_audit_count: skippedCount }) {
  const uncountedCount = progress.uncounted_audit_count;
  return [
    createHeading(`Audit: ${formatCount(progress.audited_count, "label")}`),
    createElement("p", {}, [
      "These documents are drawn at random, and the model's opinion is hidden. ",
      `From ${MIN_AUDIT_SIZE} labels on, the estimate rests on them alone. `,
      `Aim for ${RECOMMENDED_AUDIT_SIZE}.`,
    ]),
    skippedCount > 0 &&
      createElement("p.warning", {}, [
        `${formatNumber(skippedCount)} skipped. Leaving out the hard ones makes the estimate `,
        "too high, so the audit counts only up to the first of them. ",
        uncountedCount > 0 && `That leaves out ${formatCount(uncountedCount, "later label")}. `,
        "Go back and label them.",
      ]),
  ];
}

function renderReasons(state) {
  if (state.view === AUDIT_VIEW) return renderAuditNotice(state);
  const renderGroup = ([type, reasons]) =>
    createElement("p", {}, [
      createNote(`${type} `),
      reasons.map(([name, title]) => [createElement("bdi.reason", { title }, name), " "]),
    ]);
  return state.reasons?.sides.map(({ label, side, groups }) => [
    createHeading("For ", createElement(`mark.${side}`, {}, isolateText(label))),
    Object.keys(groups).length
      ? Object.entries(groups).map(renderGroup)
      : createNote("Nothing here."),
  ]);
}

function renderLinkedDocument(
  { connection, state },
  { row, id, direction, text, label, is_labelled: isLabelled },
) {
  const attributes = {
    class: "tlw-linked",
    disabled: state.view === AUDIT_VIEW,
    title: direction,
    onclick: () => connection.submitCommand({ do: "open", row }),
  };
  const labelElement = isLabelled
    ? createElement("span.badge", { title: "labelled" }, isolateText(label))
    : createElement("span.note", { title: "predicted" }, isolateText(label), "?");
  return createButton(attributes, [
    createElement("span.line", {}, createElement("bdi.name", {}, id), label && labelElement),
    createElement("span.note.excerpt", { dir: "auto" }, text),
  ]);
}

function renderLinks(app) {
  const { card, has_links: hasLinks } = app.state;
  if (!card || !hasLinks) return null;
  const { linked, link_count: linkCount } = card;
  return [
    createHeading(
      "Linked documents ",
      linkCount > linked.length && createNote(`${linked.length} of ${formatNumber(linkCount)}`),
    ),
    linkCount ? linked.map((entry) => renderLinkedDocument(app, entry)) : createNote("None."),
  ];
}

const CURVE = { width: 200, height: 44, margin: 3, minRange: 0.01 };

function renderCurve(points) {
  const { width, height, margin, minRange } = CURVE;
  const firstCount = points[0].label_count;
  const lastCount = points.at(-1).label_count;
  const scoreRange = Math.max(1 - Math.min(...points.map(({ low }) => low)), minRange);
  const getCoordinates = (field) =>
    points.map((point) => [
      margin + ((width - 2 * margin) * (point.label_count - firstCount)) / (lastCount - firstCount),
      margin + ((height - 2 * margin) * (1 - point[field])) / scoreRange,
    ]);
  const createPath = (selector, coordinates) =>
    createElement(selector, { d: `M${coordinates.join("L")}` });
  const attributes = {
    viewBox: `0 0 ${width} ${height}`,
    preserveAspectRatio: "none",
    role: "img",
    "aria-label": "The estimate and its interval after each fit",
  };
  return [
    createElement("svg", attributes, [
      createPath("path.band", [...getCoordinates("low"), ...getCoordinates("high").reverse()]),
      createPath("path.trend", getCoordinates("accuracy")),
    ]),
    createElement(
      "div.line",
      {},
      createNote(formatCount(firstCount, "label")),
      createNote(formatNumber(lastCount)),
    ),
  ];
}

function renderEstimate({ progress, has_votes: hasVotes }) {
  const { estimate, curve, advice } = progress;
  if (!estimate) {
    const reason = hasVotes
      ? `Agreeing with the votes is not accuracy. Label ${MIN_AUDIT_SIZE} documents or more under Audit.`
      : "It needs a few labels for each class.";
    return [createHeading("No estimate yet"), createNote(reason)];
  }
  const { accuracy, low, high, count, measure, note } = estimate;
  const title = `The 95% interval, from ${formatCount(count, "held-out label")}. ${note}`;
  return [
    createHeading(`Estimated ${measure}`),
    createElement("p", { title }, [
      createElement("b.score", {}, accuracy > 0.99 ? ">99%" : formatPercent(accuracy)),
      " ",
      createNote(`likely ${formatPercent(low)} to ${formatPercent(high)}`),
    ]),
    curve.length > 1 && renderCurve(curve),
    advice && createElement(progress.has_plateaued ? "p.warning" : "p", {}, advice),
    createNote(
      estimate.is_audited
        ? `From an audit of ${formatCount(count, "label")}.`
        : "Not from an audit.",
    ),
    note && !estimate.is_audited && createNote(" An audit would narrow the interval."),
  ];
}

function renderCounts(app) {
  const { classes } = app.state.progress;
  const maxCount = Math.max(1, ...classes.map(([, count]) => count));
  return classes.map(([name, count]) =>
    createButton(
      {
        class: "tlw-count",
        barWidth: count / maxCount,
        onclick: () => app.openForm("rename", name),
      },
      [createElement("bdi.name", {}, name), createNote(formatNumber(count))],
    ),
  );
}

// The toolbar and its forms

function renderToolbar(app) {
  const { view } = app.state;
  const isLabelling = LABELLING_VIEWS.includes(view);
  const reviewViews = app.state.has_votes ? [CONFLICT_VIEW, ...REVIEW_VIEWS] : REVIEW_VIEWS;
  const selectView = (view) => app.submitForm({ do: "view", view });
  const createTab = (text, targetView, isCurrent) =>
    createButton(
      {
        class: "tlw-tab",
        "aria-current": isCurrent && "true",
        onclick: () => selectView(targetView),
      },
      text,
    );
  const createToggle = (formName, text, disabled) => {
    const isOpen = app.formName === formName;
    const onclick = () => (isOpen ? app.closeForm() : app.openForm(formName));
    return createButton({ disabled, "aria-expanded": `${isOpen}`, onclick }, text);
  };
  return [
    createElement("nav", {}, [
      createTab("Label", LABELLING_VIEWS[0], isLabelling),
      reviewViews.map((name) => createTab(name, name, name === view)),
    ]),
    isLabelling &&
      createElement(
        "select",
        { "aria-label": "Order", onchange: (event) => selectView(event.target.value) },
        LABELLING_VIEWS.map((name) => createElement("option", { selected: name === view }, name)),
      ),
    createToggle("filter", isFiltered(app.state) ? "Filter: on" : "Filter", view === AUDIT_VIEW),
    createToggle("export", "Export", false),
  ];
}

const createField = (text, attributes) =>
  createElement("label", {}, text, createElement("input", attributes));

function renderFilterFields(app) {
  const { filter } = app.state;
  const createLimit = (text, name) =>
    createField(text, {
      name,
      type: "number",
      min: 0,
      max: 100,
      required: true,
      value: filter[name],
    });
  const classOptions = ["", ...getClassNames(app.state)].map((value) =>
    createElement("option", { value, selected: value === filter.class_name }, value || "any"),
  );
  return [
    createField("Words or id", { name: "words", value: filter.words, size: 12 }),
    createElement(
      "label",
      {},
      "Class",
      createElement("select", { name: "class_name" }, classOptions),
    ),
    createLimit("Confidence from", "min_confidence"),
    createLimit("to", "max_confidence"),
    createButton({ onclick: () => app.submitForm({ do: "filter" }) }, "Clear"),
  ];
}

// By command name. `buildArguments` converts the fields' values into the command's arguments.
const FORMS = {
  filter: {
    submitText: "Apply",
    renderFields: renderFilterFields,
    buildArguments: (values) => ({
      ...values,
      min_confidence: Number(values.min_confidence),
      max_confidence: Number(values.max_confidence),
    }),
  },
  export: {
    submitText: "Write the file",
    renderFields: () =>
      createField("File", { name: "path", placeholder: "a CSV file beside the journal", size: 30 }),
    buildArguments: (values) => values,
  },
  rename: {
    submitText: "Rename",
    renderFields: (_app, className) => [
      createField(["New name for ", createElement("b", {}, isolateText(className))], {
        name: "new_name",
        required: true,
      }),
      createNote("Another class's name merges the two."),
    ],
    buildArguments: (values, className) => ({ ...values, old_name: className }),
  },
};

function renderForm(app, formName, className) {
  const { submitText, renderFields, buildArguments } = FORMS[formName];
  const onsubmit = (event) => {
    event.preventDefault();
    const values = Object.fromEntries(new FormData(event.target));
    app.submitForm({ do: formName, ...buildArguments(values, className) });
  };
  const onkeydown = (event) => event.key === "Escape" && app.closeForm();
  return createElement("form", { onsubmit, onkeydown }, [
    renderFields(app, className),
    createElement("button", { type: "submit" }, submitText),
    createButton({ onclick: () => app.closeForm() }, "Cancel"),
  ]);
}

// The application

const REGION_NAMES = [
  "toolbar",
  "panel",
  "header",
  "list",
  "actions",
  "status",
  "fit-status",
  "reasons",
  "links",
  "estimate",
  "counts",
];

function createRegions() {
  const regions = Object.fromEntries(
    REGION_NAMES.map((name) => [name, createElement(`div.${name}`)]),
  );
  regions.status.setAttribute("role", "status");
  return { ...regions, text: createElement("div.text", { dir: "auto" }), total: createHeading() };
}

function createRoot(regions, searchBox) {
  const attributes = {
    tabindex: 0,
    role: "group",
    "aria-label": "Labelling",
    "data-lm-suppress-shortcuts": "true", // disables JupyterLab's own shortcuts
  };
  const root = createElement("div.root", attributes, [
    regions.toolbar,
    regions.panel,
    createElement("div.main", {}, [
      createElement("div.document", {}, regions.header, regions.text),
      createElement("div.choices", {}, searchBox, regions.list),
    ]),
    regions.actions,
    createElement("div.line", {}, regions.status, regions["fit-status"]),
    createElement("div.details", {}, [
      regions.reasons,
      regions.links,
      regions.estimate,
      createElement(
        "div",
        {},
        regions.total,
        regions.counts,
        createNote("Click to rename or merge."),
      ),
    ]),
  ]);
  root.classList.add("tex2jax_ignore", "mathjax_ignore");
  return root;
}

class App {
  constructor(model) {
    this.connection = new Connection(
      model,
      () => this.startTurn(),
      () => this.renderRegions(),
    );
    this.picker = new ClassPicker(this.connection, () => this.renderRegions());
    this.regions = createRegions();
    this.renderedInputs = new Map();
    this.formName = null;
    this.root = createRoot(this.regions, this.picker.searchBox);
    this.root.addEventListener("keydown", (event) => handleKeyDown(this, event));
    for (const type of ["mousedown", "click"]) {
      this.root.addEventListener(type, ignoreRepeatedClick, { capture: true });
    }
    this.root.addEventListener("click", (event) => {
      // A button that kept the focus would take Enter and Space.
      if (event.detail && event.target.closest("button") && !this.formName) this.focusRoot();
    });
    this.connection.receiveState();
  }

  get state() {
    return this.connection.state;
  }

  focusRoot() {
    this.root.focus({ preventScroll: true });
  }

  startTurn() {
    if (this.root.getRootNode().activeElement === this.picker.searchBox) this.focusRoot();
    this.picker.resetChoice();
    this.regions.text.scrollTop = 0;
    this.regions.list.scrollTop = 0;
  }

  acceptLabel() {
    const { label } = this.picker;
    if (this.state.card && label !== undefined)
      this.connection.submitAnswer({ do: "label", label });
  }

  pickClass(name) {
    if (name === undefined || !this.connection.acceptsAnswer) return;
    if (this.state.has_tags) {
      this.picker.toggleTag(name);
      this.clearSearch();
    } else {
      this.connection.submitAnswer({ do: "label", label: name });
    }
  }

  clearSearch() {
    this.picker.clearSearch();
    this.focusRoot();
    this.renderRegions();
  }

  clearTags() {
    this.picker.chosenNames = [];
    this.clearSearch();
  }

  showAllClasses() {
    this.picker.showsAll = true;
    this.renderRegions();
  }

  moveCursor(step) {
    this.picker.moveCursor(step);
    this.renderRegions();
    this.regions.list.querySelector("[data-highlighted]")?.scrollIntoView({ block: "nearest" });
  }

  openForm(formName, className) {
    this.formName = formName;
    setChildren(this.regions.panel, renderForm(this, formName, className));
    this.renderRegions();
    this.regions.panel.querySelector("input").focus();
  }

  closeForm() {
    this.formName = null;
    setChildren(this.regions.panel);
    this.renderRegions();
    this.focusRoot();
  }

  submitForm(command) {
    this.closeForm();
    this.connection.sendCommand(command);
  }

  /** Renders a region only if its `inputs` changed, so that a refit disturbs no click or typing. */
  updateRegion(name, inputs, renderContent) {
    const serializedInputs = JSON.stringify(inputs);
    if (this.renderedInputs.get(name) === serializedInputs) return;
    this.renderedInputs.set(name, serializedInputs);
    const region = this.regions[name];
    const hadFocus = region.contains(region.getRootNode().activeElement);
    setChildren(region, renderContent());
    if (hadFocus) this.focusRoot();
  }

  renderRegions() {
    const { connection, picker, state } = this;
    const { turn, card, reasons, progress, question } = state;
    const choice = [turn, question, picker.chosenNames, picker.label];
    picker.searchBox.placeholder = `Type to find or add a ${state.has_tags ? "tag" : "class"}`;
    picker.searchBox.readOnly = Boolean(!card || question);
    this.root.setAttribute("aria-busy", `${connection.isBusy}`);
    this.updateRegion("toolbar", [state.view, state.filter, this.formName], () =>
      renderToolbar(this),
    );
    this.updateRegion("header", [card, state.remaining_count], () => renderHeader(state));
    this.updateRegion("text", [turn, reasons?.segments], () => renderText(state));
    this.updateRegion(
      "list",
      [choice, picker.options, picker.highlightedName, picker.typedText],
      () => renderChoices(this),
    );
    this.updateRegion("actions", [choice, state.can_go_back, state.can_undo], () =>
      renderActions(this),
    );
    this.updateRegion("status", [state.message, Boolean(connection.hasTimedOut)], () =>
      renderStatus(this),
    );
    this.updateRegion("fit-status", progress.is_fitting || progress.pending_count, () =>
      renderFitStatus(this),
    );
    this.updateRegion(
      "reasons",
      [turn, reasons, state.skipped_audit_count, progress.audited_count],
      () => renderReasons(state),
    );
    this.updateRegion("links", turn, () => renderLinks(this));
    this.updateRegion("estimate", progress, () => renderEstimate(state));
    this.updateRegion("total", progress.label_count, () => [
      formatCount(progress.label_count, "label"),
      createNote(` of ${formatNumber(progress.document_count)}`),
    ]);
    this.updateRegion("counts", progress.classes, () => renderCounts(this));
  }
}

export default {
  render({ model, el }) {
    const app = new App(model);
    const receiveState = () => app.connection.receiveState();
    model.on("change:state", receiveState);
    el.append(app.root);
    return () => model.off("change:state", receiveState);
  },
};
