// The reviewed result as CSV, GeoJSON and COCO labels. Filters never change what is in them.

import {
  classes,
  columns,
  digest,
  exists,
  guardedCells,
  isKept,
  members,
  scenes,
  shownBounds,
} from "report/data.js";
import { button, byId, counted, input } from "report/dom.js";
import { geometryOf, placeOf, rowOf } from "report/rows.js";
import {
  between,
  clipped,
  cornersOfBounds,
  distance,
  isTurned,
  polygonsOf,
  rounded,
} from "report/shapes.js";

// An edge that is straight in pixels bends on the map, so it is followed in steps of this length.
const STEP_IN_PIXELS = 256;

/** @param {Item[]} some */
function csvText(some) {
  const names = [...new Set([...columns, "review"])];
  const guarded = new Map(guardedCells);
  /** @param {string} value */
  const cell = value => {
    const text = String(guarded.get(value) ?? value ?? "");
    return /[",\r\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
  };
  const lines = [names, ...some.map(rowOf).map(row => names.map(name => row[name]))];
  return lines.map(line => `${line.map(cell).join(",")}\r\n`).join("");
}

/**
 * The ground that was both searched and marked, as polygons that may overlap.
 * @type {(scene: Scene) => Rings[]}
 */
function reviewedGround(scene) {
  const searched = scene.searched_area
    ? polygonsOf(scene.searched_area)
    : [[cornersOfBounds(shownBounds(scene))]];
  return scene.marks
    .flatMap(mark => searched.map(rings => rings.map(ring => clipped(ring, mark))))
    .filter(rings => rings[0]?.length)
    .map(rings => rings.filter(ring => ring.length));
}

/** @type {(scene: Scene, ring: Point[]) => Point[]} */
const ringOnMap = (scene, ring) =>
  ring.flatMap((point, index) => {
    const next = ring[index + 1] ?? point;
    const length = Math.ceil(distance(point, next) / STEP_IN_PIXELS) || 1;
    return Array.from({ length }, (_, step) => placeOf(scene, between(point, next, step / length)));
  });

/** @param {Item[]} some */
function geojsonText(some) {
  const features = some
    .map(object => ({ type: "Feature", geometry: geometryOf(object), properties: rowOf(object) }))
    .filter(feature => feature.geometry);
  const reviewed = scenes
    .filter(scene => scene.grid)
    .flatMap(scene =>
      reviewedGround(scene).map(rings => ({
        type: "Feature",
        geometry: { type: "Polygon", coordinates: rings.map(ring => ringOnMap(scene, ring)) },
        properties: { image: scene.name },
      })),
    );
  return JSON.stringify({ type: "FeatureCollection", features, ...members, reviewed });
}

/** @param {Item} object */
function bboxOf(object) {
  const { x1, y1, x2, y2 } = rowOf(object);
  return [x1, y1, rounded(x2 - x1), rounded(y2 - y1)];
}

function labelsText() {
  const hasMarks = scenes.some(scene => scene.marks.length);
  const images = scenes.map((scene, index) => ({
    id: index + 1,
    file_name: scene.name,
    width: scene.width,
    height: scene.height,
    searched_area: scene.searched_area,
    // Other tools would take a rejected object for a real one if it were among the annotations.
    hard_negatives: scene.objects.filter(object => object.review === "rejected").map(bboxOf),
    ...(hasMarks && {
      reviewed_area: { type: "MultiPolygon", coordinates: reviewedGround(scene) },
    }),
  }));
  const annotations = scenes
    .flatMap((scene, index) => scene.objects.filter(isKept).map(object => ({ object, index })))
    .map(({ object, index }, number) => {
      const bbox = bboxOf(object);
      const hasOutline = object.scene.corners || isTurned(object.corners);
      return {
        id: number + 1,
        image_id: index + 1,
        category_id: object.label + 1,
        bbox,
        area: rounded(bbox[2] * bbox[3]),
        iscrowd: 0,
        ...(hasOutline && { segmentation: [object.corners.flat()] }),
        ...(object.review === "unreviewed" && { score: object.found?.row.score }),
        review: object.review,
      };
    });
  const info = {
    description: "Model-labelled by sar-aircraft, with decisions from its report",
    review_version: hasMarks ? 2 : 1,
  };
  const categories = classes.map((name, label) => ({ id: label + 1, name }));
  // In ASCII, the file reads the same in tools that open it in the system's encoding.
  return JSON.stringify({ info, images, categories, annotations }).replace(
    /[\u0080-\uffff]/g,
    letter => `\\u${letter.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

/** @type {(start: string, extension: string, type: string, text: string) => void} */
function download(start, extension, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  const name = [start, scenes[0].time?.slice(0, 10), digest.slice(0, 6)].filter(Boolean).join("-");
  Object.assign(document.createElement("a"), { href, download: `${name}.${extension}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

export function setUpDownloads() {
  const wanted = () =>
    scenes.flatMap(scene => scene.objects).filter(input("with-rejected").checked ? exists : isKept);
  byId("csv").onclick = () => download("reviewed", "csv", "text/csv", csvText(wanted()));
  byId("geojson").onclick = () =>
    download("reviewed", "geojson", "application/geo+json", geojsonText(wanted()));
  byId("labels").onclick = () =>
    download("reviewed-labels", "json", "application/json", labelsText());

  const offMap = scenes.filter(scene => !scene.geometries).length;
  const note = byId("geojson-note");
  button("geojson").disabled = offMap === scenes.length;
  if (offMap === scenes.length) note.textContent = "It needs georeferenced scenes.";
  else if (offMap)
    note.append(` It leaves out ${counted(offMap, "scene")} with no georeferencing.`);
}
