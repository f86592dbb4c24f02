// The blocks, adding up to the margin. A switch takes its block out of the sum.

function waterfallRow(name, control) {
  const row = { track: track(), figure: html("span", { class: "number" }) };
  byId("waterfall").append(html("label", {}, control, html("span", {}, name), row.track, row.figure));
  return row;
}

let switches = [];
let blockRows = [];
let marginRow = null;

// The rows are made once for a text, so that a switch keeps its state and the keyboard's focus.
function makeWaterfall() {
  put("waterfall");
  switches = data.blocks.map((name) => html("input", { type: "checkbox", checked: "", value: name }));
  blockRows = data.blocks.map((name, block) => waterfallRow(name, switches[block]));
  marginRow = waterfallRow("margin", html("span", {}));
}

function drawWaterfall(decision) {
  const leads = remainingLeads(decision);
  const [own, runnerUp] = decision.rivals;
  put("waterfall-note", "What each block adds to the lead of ", token(own.token), " over ", token(runnerUp.token), ".");
  drawBars(decision.block_leads[0], leads[1]);
  drawStanding(decision.rivals, leads);
}

// The model's token's lead over each rival, itself first, without the blocks that are switched off.
function remainingLeads(decision) {
  const overOthers = decision.block_leads.map((byBlock, rival) => {
    const removed = byBlock.filter((_, block) => !switches[block].checked);
    return removed.length === byBlock.length ? 0 : decision.leads[rival] - sum(removed);
  });
  return [0, ...overOthers];
}

function drawBars(parts, margin) {
  const totals = [0]; // totals[block] is the sum before that block
  parts.forEach((part, block) => {
    const added = switches[block].checked ? part : 0;
    totals.push(totals[block] + added);
  });
  const least = Math.min(...totals);
  const range = Math.max(...totals) - least || 1;

  function along(value) {
    return (value - least) / range;
  }

  function drawRow(row, from, to, value, classes) {
    const zero = bar(along(0), along(0), "zero");
    row.track.replaceChildren(zero, bar(along(from), along(to), classes));
    row.figure.textContent = signed(value);
  }

  parts.forEach((part, block) => {
    drawRow(blockRows[block], totals[block], totals[block + 1], part, part < 0 ? "harms" : "");
  });
  drawRow(marginRow, 0, totals.at(-1), margin, "total");
}

// The rivals in the order that the switches leave them in.
function drawStanding(rivals, leads) {
  const standing = rivals.map((rival, place) => ({ token: rival.token, behind: leads[place], isOwn: place === 0 }));
  standing.sort((one, other) => one.behind - other.behind);
  const leader = standing[0];
  const rows = standing.map((rival) => [token(rival.token), (rival.behind - leader.behind).toFixed(2)]);
  putTable("static", ["token", ">behind the leader"], rows);

  // The page has each block's part only to the nearest unit, so it cannot tell leads that are closer than this.
  const switchedOff = switches.filter((control) => !control.checked).length;
  const rounding = switchedOff / data.units_per_logit;
  const tied = standing.filter((rival) => rival.behind - leader.behind <= rounding);

  byId("restore").hidden = switchedOff === 0;
  if (switchedOff === 0) {
    put("static-verdict");
  } else if (switchedOff === switches.length) {
    put("static-verdict", "Nothing is left in the sum, so all tokens tie (static).");
  } else if (tied.length > 1) {
    put("static-verdict", "It is a tie between ", ...listed(tied.map((rival) => [token(rival.token)])), " (static).");
  } else {
    put("static-verdict", leader.isOwn ? "It is still " : "It flips to ", token(leader.token), " (static).");
  }
}

function switchAllOn() {
  for (const control of switches) {
    control.checked = true;
  }
}
