// One member's vote.

import { swatch } from "../charts/frame.js";
import { number } from "../lib/format.js";
import { facts } from "../lib/widgets.js";
import { classColour } from "./sides.js";

const MOST_SCORES = 3;

export function voteFacts(vote, version, format) {
  const scores = Object.entries(vote.scores ?? {})
    .sort((a, b) => b[1] - a[1])
    .slice(0, MOST_SCORES);
  const isUnmixed = scores.length === 1 && Number(scores[0][1]) === 1;
  return facts(
    [
      vote.label != null && ["Votes for", [swatch(classColour(version, vote.label)), `${vote.label}`]],
      vote.value != null && ["Value", format(vote.value)],
      ["Weight", number(vote.weight)],
      vote.distance != null && ["Distance", number(vote.distance)],
      ...(isUnmixed ? [] : scores.map(([name, score]) => [`Score for ${name}`, number(score)])),
    ].filter(Boolean),
  );
}
