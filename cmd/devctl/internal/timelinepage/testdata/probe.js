// Put at the top of a page by the browser tests. It acts as a user would and writes down what the page showed.
const seen = { errors: [], steps: {} };
addEventListener("error", (event) => seen.errors.push(event.message));
addEventListener("securitypolicyviolation", (event) => seen.errors.push("tried to load " + event.blockedURI));

const queuedFrames = [];
window.requestAnimationFrame = (callback) => queuedFrames.push(callback);
let rectangles = 0, arrows = 0;
const bezierCurveTo = CanvasRenderingContext2D.prototype.bezierCurveTo;
CanvasRenderingContext2D.prototype.bezierCurveTo = function (...points) {
  arrows++;
  bezierCurveTo.apply(this, points);
};
const fillRect = CanvasRenderingContext2D.prototype.fillRect;
CanvasRenderingContext2D.prototype.fillRect = function (...box) {
  rectangles++;
  fillRect.apply(this, box);
};

addEventListener("load", () => {
  const chart = document.getElementById("chart"), frame = chart.getBoundingClientRect();
  const lane = data.groups.flatMap((group) => group.lanes).find((lane) => lane.type === "queue");
  const middle = { clientX: frame.left + (GUTTER + frame.width) / 2, clientY: frame.top + (lane?.top ?? 0) + 20 };
  const send = (Type, name, more) => chart.dispatchEvent(new Type(name, { ...middle, bubbles: true, ...more }));
  const note = (step) => {
    queuedFrames.splice(0).forEach((callback) => callback());
    const pixel = pen.getImageData(middle.clientX - frame.left, middle.clientY - frame.top, 1, 1).data;
    const tip = document.getElementById("tip");
    seen.steps[step] = {
      from: view.from / 1e6, to: view.to / 1e6, rectangles, arrows,
      colour: "#" + [...pixel.slice(0, 3)].map((part) => part.toString(16).padStart(2, "0")).join(""),
      tip: tip.hidden ? [] : [...tip.querySelectorAll("b, dt, dd")].map((part) => part.textContent),
    };
    rectangles = arrows = 0;
  };

  note("open");
  send(PointerEvent, "pointermove");
  note("hover");
  send(WheelEvent, "wheel", { deltaY: -300 });
  note("wheel");
  send(PointerEvent, "pointerdown");
  send(PointerEvent, "pointermove", { clientX: middle.clientX - 40 });
  send(PointerEvent, "pointerup");
  note("drag");
  send(MouseEvent, "dblclick");
  note("double-click");
  document.getElementById("fit").click();
  note("fit");
  send(KeyboardEvent, "keydown", { key: "+" });
  note("plus");

  seen.text = document.body.innerText;
  seen.markup = document.querySelectorAll("img, marquee").length;
  document.body.textContent = `RESULT:${encodeURIComponent(JSON.stringify(seen))}:END`;
});
