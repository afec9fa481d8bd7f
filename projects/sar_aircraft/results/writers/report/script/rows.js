// An object's columns and polygon as the review leaves them. A changed box is measured anew.

import { areaOf, classes, columns, isEdited } from "report/data.js";
import { between, boundsOf, boxOf, centreOf, distance, isTurned, rounded } from "report/shapes.js";

const SIZES = ["length_m", "width_m", "bearing_deg"];
const DEGREES = 180 / Math.PI;
const EQUATOR_RADIUS = 6_378_137;
const ECCENTRICITY_SQUARED = 0.00669438;

/**
 * A pixel's longitude and latitude, from the scene's grid. Longitudes may run past 180 degrees.
 * @type {(scene: Scene, point: Point) => Point}
 */
export function placeOf({ grid, view }, point) {
  if (!grid) throw new TypeError("The scene has no georeferencing.");
  const [[column, across], [row, down]] = [grid[0].length, grid.length].map((count, axis) => {
    const position = ((point[axis] - view[axis]) / view[axis + 2]) * (count - 1);
    const cell = Math.min(Math.max(Math.floor(position), 0), count - 2);
    return [cell, position - cell];
  });
  const [above, below] = [grid[row], grid[row + 1]].map(places =>
    between(places[column], places[column + 1], across),
  );
  const [lon, lat] = between(above, below, down);
  return [rounded(lon, 8), rounded(lat, 8)];
}

/**
 * A box's places, within 180 degrees of Greenwich unless it lies across the antimeridian.
 * @param {Item} object
 * @returns {Point[]}
 */
function placesOf({ scene, corners }) {
  const places = corners.map(corner => placeOf(scene, corner));
  const turn = centreOf(places)[0] > 180 ? 360 : 0;
  return places.map(([lon, lat]) => [lon - turn, lat]);
}

/**
 * Metres east and north between two places that are near each other.
 * @type {(start: Point, end: Point) => Point}
 */
function groundStep(start, end) {
  const angle = (start[1] + end[1]) / 2 / DEGREES;
  const bulge = 1 - ECCENTRICITY_SQUARED * Math.sin(angle) ** 2;
  const arc = EQUATOR_RADIUS / Math.sqrt(bulge) / DEGREES;
  return [
    (end[0] - start[0]) * arc * Math.cos(angle),
    ((end[1] - start[1]) * arc * (1 - ECCENTRICITY_SQUARED)) / bulge,
  ];
}

/** @type {(object: Item) => Row} */
function measured(object) {
  const { scene, corners } = object;
  const [x1, y1, x2, y2] = boundsOf(corners);
  const { cx, cy, w, h, angle } = boxOf(corners);
  const degrees = angle * DEGREES + (w < h ? 90 : 0);
  /** @type {Row} */
  const row = { x1, y1, x2, y2, cx, cy, w: Math.max(w, h), h: Math.min(w, h) };
  row.angle_deg = ((degrees + 450) % 180) - 90;
  /** @param {Point[]} sides */
  const longestFirst = sides => sides.sort((a, b) => Math.hypot(...b) - Math.hypot(...a));
  /** @type {Point[]} */
  let sides = [];
  const places = scene.grid && placesOf(object);
  if (places) {
    sides = longestFirst([0, 1].map(index => groundStep(places[index], places[index + 1])));
    // An upright box does not tell which way its object lies.
    if (scene.corners || isTurned(corners)) {
      row.axis_deg = row.bearing_deg = (Math.atan2(...sides[0]) * DEGREES + 360) % 180;
    }
  }
  if (scene.pixelSize) {
    const [across, down] = scene.pixelSize;
    sides = longestFirst(
      [0, 1].map(index => [
        (corners[index + 1][0] - corners[index][0]) * across,
        (corners[index + 1][1] - corners[index][1]) * down,
      ]),
    );
  }
  if (sides.length) [row.length_m, row.width_m] = sides.map(side => Math.hypot(...side));
  for (const name of Object.keys(row)) row[name] = rounded(row[name]);
  if (places) [row.lon, row.lat] = centreOf(places).map(value => rounded(value, 7));
  return { ...row, image: scene.name, area: areaOf(object), time: scene.time };
}

/** @type {(before: Point[], after: Point[]) => boolean} */
function isOnlyMoved(before, after) {
  const steps = before.map(
    ([x, y], index) => /** @type {Point} */ ([after[index][0] - x, after[index][1] - y]),
  );
  return steps.every(step => distance(step, steps[0]) < 0.1);
}

/** @type {(object: Item) => Row} */
export function rowOf(object) {
  let row = { ...object.found?.row };
  if (isEdited(object)) {
    const fresh = measured(object);
    row = Object.fromEntries(columns.map(name => [name, fresh[name] ?? null]));
    row.score = object.found?.row.score ?? null;
    // A model may have measured the ship within its box, and a move does not change that.
    if (object.found && isOnlyMoved(object.found.corners, object.corners)) {
      for (const name of SIZES.filter(each => each in row)) row[name] = object.found.row[name];
    }
  }
  // A recogniser's confidence was in the type that the analyst has overruled.
  if ("type_confidence" in row && object.label !== object.found?.label) row.type_confidence = null;
  return { ...row, class: classes[object.label], review: object.review };
}

/** @type {(object: Item) => Geometry | null} */
export function geometryOf(object) {
  if (!isEdited(object)) return JSON.parse(object.found?.geometry ?? "null");
  if (!object.scene.grid) return null;
  const ring = placesOf(object);
  // GeoJSON's outer rings run anticlockwise, and a scene may be mirrored on the map.
  const [[east1, north1], [east2, north2]] = [0, 1].map(at => groundStep(ring[at], ring[at + 1]));
  if (east1 * north2 < north1 * east2) ring.reverse();
  return { type: "Polygon", coordinates: [[...ring, ring[0]]] };
}
