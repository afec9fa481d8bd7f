// The bar that describes the picked object.

import { captionOf, classes, isEdited, isUnreviewed } from "report/data.js";
import { button, byId, canvas, number, select } from "report/dom.js";
import { paintChip } from "report/drawing.js";
import { rowOf } from "report/rows.js";

/** @param {(string | false | undefined)[]} parts */
const line = (...parts) => parts.filter(Boolean).join(" · ");

/** @param {Item} object @param {string} place */
function factsOf(object, place) {
  const row = rowOf(object);
  /** @param {string} name */
  const has = name => (row[name] ?? "") !== "";
  const size = has("length_m")
    ? `${row.length_m} × ${row.width_m} m`
    : `${Math.round(row.w ?? row.x2 - row.x1)} × ${Math.round(row.h ?? row.y2 - row.y1)} px`;
  const axis = has("bearing_deg")
    ? `axis ${row.bearing_deg}° from north`
    : has("angle_deg") && `at ${row.angle_deg}°`;
  const confidence = has("type_confidence") && `type confidence ${row.type_confidence.toFixed(2)}`;
  return [
    line(place, size, axis, row.area, confidence),
    line(
      has("lon") && `lon ${row.lon}, lat ${row.lat}`,
      `pixels (${row.x1}, ${row.y1}) to (${row.x2}, ${row.y2})`,
    ),
    object.found &&
      !object.found.chip &&
      "This object has no chip of its own, so it is shown from the scene's overview.",
  ]
    .filter(Boolean)
    .join("\n");
}

/**
 * @param {Item | null} picked
 * @param {Item[]} listed
 * @param {boolean} leadsOn Whether Next goes to another scene.
 */
export function showDetails(picked, listed, leadsOn) {
  paintChip(canvas("closeup"), picked);
  button("accept").disabled = button("reject").disabled = select("type").disabled = !picked;
  button("clear").disabled = !picked?.found || isUnreviewed(picked);
  button("next").disabled = !leadsOn && (!listed.length || picked === listed.at(-1));
  byId("next-text").textContent = leadsOn ? "Next scene" : "Next";
  byId("reject-text").textContent = picked && !picked.found ? "Delete" : "Reject";
  select("type").selectedIndex = picked ? picked.label : -1;
  const [headline, facts] = [byId("headline"), byId("facts")];
  if (picked) {
    const { found, label, review } = picked;
    const former = found && found.label !== label ? `, was ${classes[found.label]}` : "";
    const edited = found && isEdited(picked) ? ", box changed" : "";
    const place = `${number(listed.indexOf(picked) + 1)} of ${number(listed.length)}`;
    headline.textContent = `${captionOf(picked)} · ${review}${former}${edited}`;
    facts.textContent = factsOf(picked, place);
  } else if (listed.some(isUnreviewed)) {
    headline.textContent = "No object is picked";
    facts.textContent =
      "Press Next to start, or pick a chip or a box. Drag the picture to move it.";
  } else {
    headline.textContent = listed.length ? "All of these are reviewed" : "Nothing to review here";
    facts.textContent = "Draw any object that the model missed, and mark the scene as done.";
  }
}
