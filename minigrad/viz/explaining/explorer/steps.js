// Stepping: the buttons, the keys, and what each frame shows.

const PAUSE = 1800; // milliseconds between steps while playing
const last = data.frames.length - 1;
let current = 0;
let timer = null;

function lightGraph() {
  const frame = data.frames[current];
  const past = data.frames.slice(0, current + 1);
  const totals = Object.assign({}, ...past.map((each) => each.totals));
  for (const node of svg.querySelectorAll(".node")) {
    node.classList.toggle("arrived", node.id in totals);
    node.classList.toggle("source", Boolean(frame.from?.includes(node.id)));
    node.classList.toggle("target", frame.to === node.id);
    const cells = node.querySelectorAll('text[fill="var(--gradient)"]');
    totals[node.id]?.forEach((words, i) => (cells[i].textContent = words));
  }
  const arrows = (each) => (each.from ?? []).map((source) => `${each.to}-${source}`);
  const [lit, done] = [new Set(arrows(frame)), new Set(past.flatMap(arrows))];
  for (const edge of svg.querySelectorAll(".edge")) {
    edge.classList.toggle("lit", lit.has(edge.classList[1]));
    edge.classList.toggle("done", done.has(edge.classList[1]));
  }
  if (frame.to) follow([...frame.from, frame.to]);
  else if (current === 0) fit();
}

/** A piece of a formula cannot break. Past the smallest readable size, its line scrolls. */
function shrinkToFit(piece) {
  const room = piece.parentElement.clientWidth / piece.scrollWidth;
  const size = parseFloat(getComputedStyle(piece).fontSize);
  if (room < 1) piece.style.fontSize = `${Math.max(11, 0.98 * room * size)}px`;
}

function describe({ title, note, lines, key = [] }) {
  const rows = lines.map(([caption, formula]) =>
    make(
      "div",
      { className: "line" },
      make("span", { className: "caption" }, caption),
      typeset(formula),
    ),
  );
  const meanings = key.map(([letter, name]) => make("span", {}, typeset(letter), ` is ${name}`));
  byId("step").replaceChildren(
    make("h2", {}, title),
    make("p", {}, note),
    make("div", { className: current ? "" : "forward" }, ...rows),
    make("div", { className: "key hint" }, ...meanings),
  );
  for (const piece of byId("step").querySelectorAll(".line math")) shrinkToFit(piece);
  byId("step").scrollTop = byId("panels").scrollTop = 0;
}

function goTo(frame) {
  current = Math.max(0, Math.min(last, frame));
  const { number } = data.frames[current];
  byId("position").textContent = number ? `Step ${number} of ${data.count}` : `${data.count} steps`;
  byId("slider").value = current;
  byId("back").disabled = current === 0;
  byId("next").disabled = current === last;
  describe(data.frames[current]);
  lightGraph();
  if (current === last) play(false);
}

function play(on) {
  clearInterval(timer);
  timer = on ? setInterval(() => goTo(current + 1), PAUSE) : null;
  byId("play").textContent = on ? "Pause" : "Play";
  if (on) goTo(current === last ? 0 : current + 1);
}

function jump(frame) {
  play(false);
  goTo(frame);
}

const KEYS = {
  ArrowLeft: () => jump(current - 1),
  ArrowRight: () => jump(current + 1),
  Home: () => jump(0),
  End: () => jump(last),
  " ": () => play(!timer),
  "+": () => zoom(1.3),
  "=": () => zoom(1.3),
  "-": () => zoom(1 / 1.3),
  0: fit,
};
addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, input[type=number]");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});
byId("back").onclick = KEYS.ArrowLeft;
byId("next").onclick = KEYS.ArrowRight;
byId("play").onclick = KEYS[" "];
byId("slider").max = last;
byId("slider").oninput = (event) => jump(Number(event.target.value));

const theme = document.documentElement.classList;
theme.toggle("dark", matchMedia("(prefers-color-scheme: dark)").matches);
byId("theme").onclick = () => (theme.toggle("dark"), showNumbers());
goTo(0);
