const data = JSON.parse(document.getElementById("data").textContent);
const [canvas, controls, caption, tip] = ["view", "controls", "caption", "tip"].map(id => document.getElementById(id));
const pen = canvas.getContext("2d");
const area = { left: 150, top: 20, width: 1180, height: 900 };
const colours = { inside: "#0072b2", outside: "#d55e00", unknown: "#cc79a7" };
const short = value => String(Number(value.toPrecision(5)));
let limits, marks = [];

const toPixels = ([x, y = 0]) => [
  area.left + area.width * (x - limits[0][0]) / (limits[0][1] - limits[0][0]),
  area.top + area.height * (limits[1][1] - y) / (limits[1][1] - limits[1][0]),
];

function control(title, element, onChange) {
  const label = document.createElement("label");
  label.append(title, element);
  controls.insertBefore(label, caption);
  element.addEventListener("input", () => onChange(false));
  element.addEventListener("change", () => onChange(true));
  return element;
}

function slider(settings, onChange) {
  const input = document.createElement("input");
  for (const [key, value] of Object.entries({ type: "range", ...settings })) input[key] = value;
  return control("", input, onChange);
}

function menu(title, texts, chosen, onChange) {
  const select = document.createElement("select");
  select.append(...texts.map((text, index) => new Option(text, index, false, index === chosen)));
  return control(title, select, onChange);
}

function retitle(input, text) {
  input.parentNode.firstChild.textContent = text;
}

function ticks([low, high]) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / 4));
  const step = unit * [1, 2, 5, 10].find(factor => (high - low) / (unit * factor) <= 7);
  const first = Math.ceil(low / step - 1e-9), count = Math.floor(high / step + 1e-9) - first + 1;
  return Array.from({ length: count }, (_, index) => Number(((first + index) * step).toPrecision(12)));
}

function frame(axes) {
  Object.assign(pen, { strokeStyle: "#5b6875", fillStyle: "#1c2733", lineWidth: 2, font: "24px system-ui, sans-serif" });
  pen.strokeRect(area.left, area.top, area.width, area.height);
  Object.assign(pen, { textAlign: "center", textBaseline: "middle" });
  for (const x of ticks(limits[0])) pen.fillText(x, toPixels([x])[0], area.top + area.height + 28);
  pen.fillText(data.names[axes[0]], area.left + area.width / 2, area.top + area.height + 80);
  if (axes.length < 2) return;
  pen.save();
  pen.rotate(-Math.PI / 2);
  pen.fillText(data.names[axes[1]], -area.top - area.height / 2, 16);
  pen.restore();
  pen.textAlign = "right";
  for (const y of ticks(limits[1])) pen.fillText(y, area.left - 10, toPixels([0, y])[1]);
}

function drawSamples(points, axes, shown) {
  marks = [];
  points.forEach((point, index) => {
    const [x, y] = toPixels(axes.map(axis => point[axis]));
    const within = Math.abs(x - area.left - area.width / 2) <= area.width / 2 && Math.abs(y - area.top - area.height / 2) <= area.height / 2;
    if (point.includes(null) || !within || !shown(point)) return;
    const [answer, reason] = data.answers[index];
    marks.push({ x, y, point, text: reason ? `${answer}: ${reason}` : answer });
    pen.fillStyle = colours[answer];
    pen.beginPath();
    if (answer === "inside") pen.arc(x, y, 4.5, 0, 2 * Math.PI);
    else pen.rect(x - 4, y - 4, 8, 8);
    pen.fill();
  });
}

canvas.addEventListener("mousemove", event => {
  const box = canvas.getBoundingClientRect(), scale = canvas.width / box.width;
  const gap = mark => Math.hypot(mark.x - (event.clientX - box.left) * scale, mark.y - (event.clientY - box.top) * scale);
  const nearest = marks.reduce((best, mark) => (best && gap(best) <= gap(mark) ? best : mark), null);
  tip.hidden = !nearest || gap(nearest) > 16;
  if (tip.hidden) return;
  tip.textContent = `${nearest.text}\n${nearest.point.map((value, axis) => `${data.names[axis]} = ${short(value)}`).join(", ")}`;
  Object.assign(tip.style, { left: `${event.clientX + 14}px`, top: `${event.clientY + 14}px` });
});
canvas.addEventListener("mouseleave", () => (tip.hidden = true));

// Scores a coarse grid, and scores each pixel only in the cells whose corners differ.
function paintSlice(point, axes, cells, fine) {
  const side = cells * fine, image = new ImageData(side, side), x = [...point];
  const shades = [[255, 255, 255, 0], [205, 232, 248, 255], [150, 198, 228, 255]];
  const shadeAt = (column, row) => {
    x[axes[0]] = limits[0][0] + (limits[0][1] - limits[0][0]) * column / side;
    if (axes.length > 1) x[axes[1]] = limits[1][1] - (limits[1][1] - limits[1][0]) * row / side;
    return scorers[1](x) >= 0 ? 2 : scorers[0](x) >= 0 ? 1 : 0;
  };
  const corners = Array.from({ length: cells + 1 }, (_, i) => Array.from({ length: cells + 1 }, (_, j) => shadeAt(i * fine, j * fine)));
  for (let column = 0; column < side; column++) {
    for (let row = 0; row < side; row++) {
      const i = Math.floor(column / fine), j = Math.floor(row / fine), shade = corners[i][j];
      const even = fine === 1 || (shade === corners[i + 1][j] && shade === corners[i][j + 1] && shade === corners[i + 1][j + 1]);
      image.data.set(shades[even ? shade : shadeAt(column + 0.5, row + 0.5)], 4 * (row * side + column));
    }
  }
  const sheet = Object.assign(document.createElement("canvas"), { width: side, height: side });
  sheet.getContext("2d").putImageData(image, 0, 0);
  pen.drawImage(sheet, area.left, area.top, area.width, area.height);
}

function showBackward() {
  const size = data.names.length;
  const menus = size > 2 ? [menu("Across", data.names, 0, draw), menu("Up", data.names, 1, draw)] : [];
  const sliders = data.names.map((_, axis) =>
    slider({ min: data.low[axis], max: data.high[axis], step: "any", value: data.through[axis] }, draw));

  function draw(settled) {
    const axes = [...new Set(size > 2 ? menus.map(select => select.selectedIndex) : data.names.keys())];
    const point = sliders.map(input => input.valueAsNumber);
    sliders.forEach((input, axis) => {
      input.parentNode.hidden = axes.includes(axis);
      retitle(input, `${data.names[axis]} = ${short(point[axis])}`);
    });
    limits = [...axes.map(axis => [data.low[axis], data.high[axis]]), [-1, 1]];
    pen.clearRect(0, 0, canvas.width, canvas.height);
    paintSlice(point, axes, 56, settled ? 6 : 1);
    const reach = 0.075 * Math.max(1, size - 3);
    drawSamples(data.points, axes, sample => sample.every((value, axis) =>
      axes.includes(axis) || Math.abs(value - point[axis]) <= reach * (data.high[axis] - data.low[axis])));
    frame(axes);
    caption.textContent = (axes.length < size ? "A slice, with the samples near it. " : "") +
      "The darker shade is the inner set, and the lighter one the rest of the estimate. " +
      "Blue dots are inside, orange squares outside, pink ones unknown. Point at one for its reason.";
  }
  draw(true);
}

function showForward() {
  const titles = data.planes.map(plane => plane.axes.map(axis => data.names[axis]).join(", "));
  const planes = menu("Plane", titles, 0, draw), zoom = menu("Show", ["all steps", "this step"], 0, draw);
  const step = slider({ min: 0, max: data.steps.length - 1, value: data.steps.length - 1 }, draw);

  function outline(curves, fill, stroke) {
    Object.assign(pen, { fillStyle: fill, strokeStyle: stroke, lineWidth: 2, lineJoin: "round" });
    pen.beginPath();
    for (const curve of curves) {
      curve.forEach((point, index) => pen[index ? "lineTo" : "moveTo"](...toPixels(point)));
      pen.closePath();
    }
    pen.fill("evenodd");
    pen.stroke();
  }

  function draw() {
    const { axes, outlines } = data.planes[planes.selectedIndex], now = step.valueAsNumber;
    const shown = zoom.selectedIndex ? [outlines[now]] : outlines, corners = shown.flat(2);
    limits = [0, 1].map(axis => {
      const low = corners.reduce((least, point) => Math.min(least, point[axis]), corners[0]?.[axis] ?? 0);
      const high = corners.reduce((most, point) => Math.max(most, point[axis]), low);
      const pad = 0.06 * (high - low || Math.abs(low) || 1);
      return [low - pad, high + pad];
    });
    retitle(step, `Step ${data.steps[now]}, t = ${short(data.times[now])}`);
    pen.clearRect(0, 0, canvas.width, canvas.height);
    for (const curves of shown) outline(curves, "#5b687510", "#5b687540");
    outline(outlines[now], "#56b4e970", "#0072b2");
    drawSamples(data.runs.map(run => run[now]), axes, () => true);
    frame(axes);
    caption.textContent = `The set at this step${axes.length < data.names.length ? ", projected on the plane" : ""}, ` +
      `with the states of ${data.runs.length} runs. Orange runs violate the conditions. Point at one for its reason.`;
  }
  draw();
}

data.steps ? showForward() : showBackward();
