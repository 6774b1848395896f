// SPDX-License-Identifier: BSD-2-Clause
// Shows the value nearest to the pointer at once, and to a finger too. Without this, each mark has a plain tooltip.
"use strict";
const REACH = 48; // pixels
const tip = document.body.appendChild(Object.assign(document.createElement("div"), { id: "tip", hidden: true }));
let lit = null;

function nearestMark(plot, x, y) {
  let nearest = null, least = REACH;
  for (const mark of plot.querySelectorAll("circle, rect")) {
    const box = mark.getBoundingClientRect(), isBar = plot.parentNode.classList.contains("bars");
    const distance = Math.hypot(isBar ? 0 : x - box.x - box.width / 2, y - box.y - box.height / 2);
    if (distance < least) [nearest, least] = [mark, distance];
  }
  return nearest;
}

// Its title is taken out, or the browser would show that as well.
function textOf(mark) {
  mark.dataset.tip ??= mark.removeChild(mark.firstChild).textContent;
  return mark.dataset.tip;
}

// A large heat map has no element for each square: see write_hover_data() in squares.c.
function textOfSquare(plot, x, y) {
  const box = plot.getBoundingClientRect(), span = Number(plot.dataset.span);
  const hosts = plot.hosts ??= plot.dataset.hosts.split("\n"), links = plot.links ??= plot.dataset.links.split(";");
  const across = Math.sqrt(links.length - 1);
  const row = Math.floor((y - box.y) / box.height * across), column = Math.floor((x - box.x) / box.width * across);
  const [from, to, value] = (column >= 0 && column < across && links[row * across + column] || "").split(",");
  return value && `${hosts[row * span + Number(from)]} to ${hosts[column * span + Number(to)]}\n${value}`;
}

function point({ target, clientX: x, clientY: y }) {
  const plot = target.closest?.(".frame")?.firstChild;
  lit?.classList.remove("lit");
  lit = plot && !plot.dataset.links ? (target.matches("rect") ? target : nearestMark(plot, x, y)) : null;
  lit?.classList.add("lit");
  tip.textContent = (lit ? textOf(lit) : plot?.dataset.links && textOfSquare(plot, x, y)) || "";
  tip.hidden = !tip.textContent;
  tip.style.left = `${Math.max(4, Math.min(x + 12, document.documentElement.clientWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${y > tip.offsetHeight + 16 ? y - tip.offsetHeight - 12 : y + 20}px`;
}

addEventListener("pointermove", point);
addEventListener("pointerdown", point);
addEventListener("scroll", point);
addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
