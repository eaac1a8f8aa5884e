"use strict";
// Positions are in the slide's pixels, and zoom 0 shows one of them in a pixel of the screen.
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const [rows, cols] = data.shape;
const [coarsest, finest] = data.zooms;
const at = (x, y) => L.latLng(-y, x);
const bounds = L.latLngBounds(at(0, 0), at(data.size[1], data.size[0]));
const patchIn = new Map(data.cells.map((cell, patch) => [cell, patch]));
const zooms = { minZoom: coarsest - 2, maxZoom: finest + 2 };
const map = L.map("slide", { crs: L.CRS.Simple, attributionControl: false, zoomSnap: 0.25, ...zooms });

function canvasLayer(draw, options) {
  const layer = L.gridLayer({ tileSize: data.tile, bounds, ...zooms, ...options });
  layer.createTile = (tile, done) => {
    const canvas = Object.assign(document.createElement("canvas"), { width: data.tile, height: data.tile });
    Promise.resolve(draw(canvas.getContext("2d"), tile)).then(() => done(null, canvas));
    return canvas;
  };
  return layer.addTo(map);
}

// Where the page has no tile at this zoom, part of a coarser one is enlarged.
const slide = canvasLayer(async (context, { x, y, z }) => {
  for (let up = 0; z - up >= coarsest; up++) {
    const address = data.tiles[`${z - up}/${x >> up}/${y >> up}`];
    if (!address) continue;
    const image = new Image();
    await new Promise((loaded) => Object.assign(image, { onload: loaded, src: address }));
    const part = data.tile / 2 ** up;
    context.drawImage(image, (x % 2 ** up) * part, (y % 2 ** up) * part, part, part, 0, 0, data.tile, data.tile);
    return;
  }
}, { minNativeZoom: coarsest, maxNativeZoom: finest });

// Calls `draw` with each patch that a tile shows, and with its rectangle in the tile.
function eachPatch({ x, y, z }, draw) {
  const side = data.side * 2 ** z;
  const edge = (cell, tile) => Math.round(cell * side - tile * data.tile);
  const first = (tile) => Math.max(0, Math.floor((tile * data.tile) / side));
  for (let row = first(y); row < rows && edge(row, y) < data.tile; row++) {
    for (let col = first(x); col < cols && edge(col, x) < data.tile; col++) {
      const patch = patchIn.get(row * cols + col);
      const [left, top] = [edge(col, x), edge(row, y)];
      if (patch !== undefined) draw(patch, left, top, edge(col + 1, x) - left, edge(row + 1, y) - top);
    }
  }
}

function colourOf(patch, shown) {
  const label = data.labels[patch];
  if (shown === "attention") {
    const [least, most] = data.attentionRange;
    const share = Math.min(1, Math.log(Math.max(1, data.attention[patch] / least)) / Math.log(most / least));
    return [data.ramp[Math.round(share * (data.ramp.length - 1))], 0.3 + 0.7 * Math.sqrt(share)];
  }
  if (label < 0) return [data.grey, 1];
  if (shown === "positive") return [data.red, data.positive[patch]];
  return shown === "classes" ? [data.colours[label], 1] : [data.colours[shown], data.percent[patch][shown] / 100];
}

const stripes = Object.assign(document.createElement("canvas"), { width: 16, height: 16 }).getContext("2d");
stripes.stroke(new Path2D("M-1 17L17 -1"));

const overlay = canvasLayer((context, tile) => {
  const [shown, hatching] = [byId("layer").value, context.createPattern(stripes.canvas, "repeat")];
  eachPatch(tile, (patch, ...rectangle) => {
    [context.fillStyle, context.globalAlpha] = colourOf(patch, shown);
    context.fillRect(...rectangle);
    if (byId("review").checked && data.review[patch] && data.labels[patch] >= 0) {
      [context.fillStyle, context.globalAlpha] = [hatching, 1];
      context.fillRect(...rectangle);
    }
  });
});

function showLayer() {
  const [shown, ramp] = [byId("layer").value, byId("ramp")];
  const [bar, low, high] = ramp.children;
  const isAttention = shown === "attention";
  ramp.hidden = shown === "classes" || shown === "positive";
  bar.style.background = `linear-gradient(to right, ${isAttention ? data.ramp : ["white", data.colours[shown]]})`;
  [low.textContent, high.textContent] = isAttention ? ["An even share", `${data.attentionRange[1]} times that`] : [0, 1];
  overlay.redraw();
}
byId("layer").onchange = byId("review").onchange = showLayer;
// The stain fades as the classes come, since yellow over eosin's pink would pass for orange.
function showOpacity() {
  const opacity = Number(byId("opacity").value);
  overlay.setOpacity(opacity);
  slide.getContainer().style.filter = `saturate(${Math.max(0, 1 - 2 * opacity)})`;
}
byId("opacity").oninput = showOpacity;

if (data.outlines.length) {
  const outlines = L.layerGroup(data.outlines.map(({ label, rings }) => {
    const name = Object.assign(document.createElement("bdi"), { textContent: label });
    const style = { color: "#241f2e", weight: 2, dashArray: "6 4", fillOpacity: 0 };
    return L.polygon(rings.map((ring) => ring.map((point) => at(...point))), style).bindTooltip(name, { sticky: true });
  })).addTo(map);
  byId("outlines").onchange = (event) => (event.target.checked ? outlines.addTo(map) : outlines.remove());
}

map.on("mousemove click", ({ latlng }) => {
  const [row, col] = [Math.floor(-latlng.lat / data.side), Math.floor(latlng.lng / data.side)];
  const patch = col >= 0 && col < cols ? patchIn.get(row * cols + col) : undefined;
  let lines = [];
  if (patch !== undefined) {
    const chances = data.classes.map((name, n) => `${name}: ${(data.percent[patch][n] / 100).toFixed(2)}`);
    lines = data.labels[patch] < 0 ? ["Unfamiliar: no diagnosis"] : [...chances, ...(data.review[patch] ? ["For review"] : [])];
    if (data.attention) lines.push(`Attention: ${data.attention[patch]} times an even share`);
  }
  byId("readout").textContent = lines.join("\n");
});

map.on("zoomend load", () => {
  const microns = data.mpp / 2 ** map.getZoom();
  const power = 10 ** Math.floor(Math.log10(160 * microns));
  const length = [5, 2, 1].map((n) => n * power).find((each) => each <= 160 * microns);
  byId("scale").style.width = `${length / microns}px`;
  byId("scale").textContent = length >= 1000 ? `${length / 1000} mm` : `${length} µm`;
});

const cellBounds = (row, col) => L.latLngBounds(at(col * data.side, row * data.side), at((col + 1) * data.side, (row + 1) * data.side));
const marker = L.rectangle(bounds, { color: "#241f2e", weight: 2, fill: false, interactive: false });
for (const button of document.querySelectorAll(".patches button")) {
  button.onclick = () => {
    const cell = cellBounds(Number(button.dataset.row), Number(button.dataset.col));
    map.setView(cell.getCenter(), finest);
    marker.setBounds(cell).addTo(map);
  };
}

const tissue = L.latLngBounds([]);
for (const cell of data.cells) tissue.extend(cellBounds(Math.floor(cell / cols), cell % cols));
map.fitBounds(tissue, { padding: [12, 12] });
showOpacity();
