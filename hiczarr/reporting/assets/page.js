// Saving figures, copying passages and printing. Users' text only ever enters the page as textContent.
"use strict";

const PNG_SCALE = 3;

/** Figures that redraw themselves put a function here that gives their present look as SVG. */
const liveFigures = new Map();

function html(tag, text = "") {
  return Object.assign(document.createElement(tag), { textContent: text });
}

function decodeBase64(text) {
  const binary = atob(text);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = binary.charCodeAt(i);
  return bytes;
}

function svgOf(figure) {
  if (liveFigures.has(figure)) return liveFigures.get(figure)();
  return new TextDecoder().decode(decodeBase64(figure.querySelector("img").src.split(",")[1]));
}

async function pngOf(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const canvas = document.createElement("canvas");
  canvas.width = image.naturalWidth * PNG_SCALE;
  canvas.height = image.naturalHeight * PNG_SCALE;
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve, "image/png"));
}

function download(file, name) {
  const link = Object.assign(html("a"), { href: URL.createObjectURL(file), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

async function save(figure, format) {
  const svg = svgOf(figure);
  const file = format === "png" ? await pngOf(svg) : new Blob([svg], { type: "image/svg+xml" });
  download(file, `${figure.dataset.name}.${format}`);
}

async function copy(button) {
  const passage = button.closest(".card").querySelector(".passage");
  getSelection().selectAllChildren(passage);
  try {
    await navigator.clipboard.writeText(passage.textContent);
    button.textContent = "Copied";
  } catch {
    button.textContent = "Selected";  // The browser keeps its clipboard from local files.
  }
  setTimeout(() => (button.textContent = "Copy"), 1500);
}

for (const actions of document.querySelectorAll(".actions")) actions.hidden = false;
for (const button of document.querySelectorAll("[data-save]")) {
  button.addEventListener("click", () => save(button.closest("figure"), button.dataset.save));
}
for (const button of document.querySelectorAll("[data-copy]")) {
  button.addEventListener("click", () => copy(button));
}

// Paper cannot be clicked, so folded tables open for printing and close again afterwards.
addEventListener("beforeprint", () => {
  const folded = [...document.querySelectorAll("details:not([open])")];
  for (const details of folded) details.open = true;
  addEventListener("afterprint", () => folded.forEach((details) => (details.open = false)), { once: true });
});
