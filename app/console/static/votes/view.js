// The vote view: edit a row, and see the prediction, every member's vote and the reasons.

import { post } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { title } from "../lib/format.js";
import { problem, prose, warnings } from "../lib/notices.js";
import { card, fold, select } from "../lib/widgets.js";
import { INTERVAL, REASONS, contributions, verdict } from "./answer.js";
import { VoteChart, memberName } from "./chart.js";
import { curlCommand } from "./command.js";
import { voteFacts } from "./member.js";
import { rowEditor } from "./row.js";
import { rules } from "./rules.js";
import { voteFormat } from "./sides.js";

const TYPING_PAUSE_MS = 150;

/** Why a part is absent, in the service's words. */
const absence = (error) => h("p", { class: "muted" }, prose(error.message));
const heaviest = ({ trees }) => trees.reduce((most, vote) => (vote.weight > most.weight ? vote : most)).tree;

export async function voteView({ version, report }) {
  const [outlet, command, why] = [h("div", {}), h("div", {}), h("div", { class: "stack tight" })];
  const member = h("section", { class: "stack tight member", "aria-label": "One vote" });
  const answer = h("div", { class: "verdict", role: "status" });
  const results = h("div", { class: "stack results" });
  const chart = new VoteChart(version, (tree) => {
    picked = tree;
    showMember();
  });
  const editor = await rowEditor(version, report.importance ?? [], () => {
    results.ariaBusy = "true";
    latest = null; // An answer still on its way is about the row as it was.
    clearTimeout(timer);
    timer = setTimeout(predict, TYPING_PAUSE_MS);
  });
  // A veto needs a class, which only training gives it here.
  const otherRules = version.voting_rules.filter((name) => name !== version.params.voting && !name.includes("veto"));
  const rule = select([["", "Its own voting rule"], ...otherRules.map((name) => [name, title(name)])], "", {
    "aria-label": "Voting rule",
    hidden: version.voting_rules.length < 2,
    onchange: predict,
  });
  const back = h("button", { hidden: true, onclick: () => enter(opened.slice(0, -1)) }, "Back to all members");

  const path = `/models/${version.model}/predict?version=${version.version}`;
  let timer, latest, shown, picked;
  /** The members entered so far, where members are ensembles themselves. */
  let opened = [];
  const inside = (prediction) => opened.reduce((votes, at) => votes.trees[at].votes, prediction.votes);

  async function predict() {
    const row = editor.read();
    const body = { rows: [row], voting: rule.value || undefined };
    const request = (options) => post(path, { ...body, ...options });
    // Asked for one by one, since a model may be able to give some and not others.
    const extra = (options) =>
      request(options).then(
        ({ predictions }) => predictions[0],
        (error) => ({ error }),
      );
    const asked = (latest = Promise.all([
      request({ votes: true }),
      extra({ explain: true, reasons: REASONS }),
      extra({ paths: true }),
      version.classes ? {} : extra({ interval: INTERVAL }),
    ]).catch((error) => ({ error })));
    results.ariaBusy = "true";
    const answers = await asked;
    if (asked !== latest) return;
    results.ariaBusy = "false";
    results.classList.toggle("stale", "error" in answers);
    if (answers.error) return fill(outlet, problem(answers.error));

    const [response, explained, traced, { interval }] = answers;
    const prediction = {
      ...response.predictions[0],
      interval,
      reasons: explained.reasons,
      baseline: explained.baseline,
    };
    shown = { row, prediction, traced };
    fill(outlet, warnings(response.warnings));
    fill(answer, verdict(prediction, version));
    fill(
      why,
      explained.error ? absence(explained.error) : contributions({ ...explained, ...prediction }, row, version),
    );
    fill(command, curlCommand(path, { ...body, votes: true }));
    showVotes();
  }

  function showVotes() {
    const votes = inside(shown.prediction);
    picked ??= heaviest(votes);
    back.hidden = opened.length === 0;
    chart.show(votes, shown.prediction, picked);
    showMember();
  }

  function showMember() {
    const { row, prediction, traced } = shown;
    const vote = inside(prediction).trees[picked];
    fill(
      member,
      h("header", {}, h("h2", {}, memberName(vote)), h("small", {}, "Click another mark, or use the arrow keys.")),
      voteFacts(vote, version, voteFormat(inside(prediction))),
      vote.leaf != null &&
        (traced.error ? absence(traced.error) : rules(inside(traced).trees[picked].path, row, version)),
      vote.votes && h("div", {}, h("button", { onclick: () => enter([...opened, picked]) }, "See its own votes")),
    );
  }

  function enter(members) {
    [opened, picked] = [members, undefined];
    showVotes();
    chart.picture.focus();
  }

  fill(
    results,
    h(
      "section",
      { class: "card", "aria-label": "Prediction" },
      h("div", { class: "row apart" }, answer, back, rule),
      h("div", { class: "ballot" }, chart.element, member),
    ),
    card("Why this answer", null, why),
    fold("Ask for this from code", command),
  );
  await predict();
  return h("div", { class: "with-side votes" }, editor.element, h("div", { class: "stack" }, outlet, results));
}
