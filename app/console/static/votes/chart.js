// The votes as marks, any of which can be picked by pointer or by the arrow keys.

import { label, legend, responsive, sum } from "../charts/frame.js";
import { fill, h, svg } from "../lib/dom.js";
import { count, number, percent, title } from "../lib/format.js";
import { areNamed, byDistance, byValue, chamber, runningSum } from "./layouts.js";
import { isRunningSum, sidesOf, voteFormat } from "./sides.js";

const MOST_MARKS = 1000;
const NAME_ROOM = 70;
const STEPS = { ArrowRight: 1, ArrowDown: 1, ArrowLeft: -1, ArrowUp: -1, Home: -Infinity, End: Infinity };

export const memberName = (vote) => (vote.kind ? `${title(vote.kind)} (member ${vote.tree})` : `Tree ${vote.tree}`);

function nameTag({ vote, x, y, r }, width) {
  const anchor = x < NAME_ROOM ? "start" : x > width - NAME_ROOM ? "end" : "middle";
  return label(x, y - r - 8, title(vote.kind), anchor, "strong");
}

export class VoteChart {
  #ballot;
  #marks = [];
  #picked;
  #caption = h("p", { class: "muted" });
  #legend = h("div", {});
  #chart = responsive((width) => this.#ballot && this.#draw(width));

  constructor(version, onPick) {
    this.version = version;
    this.onPick = onPick;
    this.element = h("div", { class: "stack tight" }, this.#caption, this.#chart, this.#legend);
  }

  /** `picked` is the number of the member to mark. */
  show(votes, prediction, picked) {
    const sides = sidesOf(votes, prediction, this.version);
    const total = sum(sides.map((side) => side.weight));
    const noun = votes.trees.some((vote) => vote.kind) ? "member" : "tree";
    const share = (side) =>
      isRunningSum(votes, this.version) ? "" : `, ${percent(side.weight / total)} of the weight`;
    fill(
      this.#legend,
      legend(
        sides.map((side) => [side.paint, h("b", {}, side.name), `: ${count(side.votes.length, noun)}${share(side)}`]),
      ),
    );

    const every = Math.ceil(votes.trees.length / MOST_MARKS);
    const hasMark = (vote, at) => at % every === 0 || vote.tree === picked;
    const thinned = sides.map((side) => ({ ...side, votes: side.votes.filter(hasMark) }));
    this.#ballot = { votes, sides: thinned, prediction, noun, every };
    this.#picked = picked;
    this.#chart.redraw();
  }

  #layout() {
    const { votes } = this.#ballot;
    if (isRunningSum(votes, this.version)) return runningSum;
    if (votes.trees[0].distance != null) return byDistance;
    return this.version.classes ? chamber : byValue;
  }

  #draw(width) {
    const { votes, sides, noun, every } = this.#ballot;
    const { height, backdrop, marks, caption } = this.#layout()(this.#ballot, width);
    const sideOf = new Map(sides.flatMap((side) => side.votes.map((vote) => [vote, side])));
    const isCalibrated = votes.link === "softmax" && !isRunningSum(votes, this.version);
    fill(
      this.#caption,
      every > 1 ? `One ${noun} in ${every} has a mark. ` : `Each mark is a ${noun}. `,
      caption,
      isCalibrated && " The probabilities are calibrated, so they differ from the shares of the vote.",
    );

    const format = voteFormat(votes);
    this.#marks = marks.map(({ vote, x, y, r }) => {
      const { name, paint } = sideOf.get(vote);
      const says = vote.value == null ? name : format(vote.value);
      const circle = svg(
        "circle",
        { cx: x, cy: y, r, id: `mark-${vote.tree}`, class: "mark", role: "option", style: { fill: paint } },
        svg("title", {}, `${memberName(vote)}: ${says}, weight ${number(vote.weight)}`),
      );
      circle.addEventListener("click", () => this.#pick(vote.tree));
      return { tree: vote.tree, circle };
    });
    this.picture = svg(
      "svg",
      { width, height, role: "listbox", tabindex: 0, "aria-label": "Votes", onkeydown: (event) => this.#move(event) },
      svg(
        "g",
        { "aria-hidden": "true" },
        backdrop,
        areNamed(this.#ballot.votes.trees) && marks.map((mark) => nameTag(mark, width)),
      ),
      this.#marks.map((mark) => mark.circle),
    );
    this.picture.classList.toggle("crowded", marks.length > width / 4);
    this.#highlight();
    return this.picture;
  }

  #move(event) {
    if (!(event.key in STEPS)) return;
    event.preventDefault();
    const next = this.#marks.findIndex((mark) => mark.tree === this.#picked) + STEPS[event.key];
    this.#pick(this.#marks[Math.max(0, Math.min(this.#marks.length - 1, next))].tree);
  }

  #pick(tree) {
    this.#picked = tree;
    this.#highlight();
    this.onPick(tree);
  }

  #highlight() {
    for (const { tree, circle } of this.#marks) circle.ariaSelected = String(tree === this.#picked);
    this.picture.setAttribute("aria-activedescendant", `mark-${this.#picked}`);
  }
}
