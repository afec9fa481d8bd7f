// Boxes and polygons in a scene's pixels.

/** @type {(value: number, digits?: number) => number} */
export const rounded = (value, digits = 2) => Number(value.toFixed(digits));

/** @type {(first: Point, second: Point) => number} */
export const distance = ([x1, y1], [x2, y2]) => Math.hypot(x2 - x1, y2 - y1);

/** @type {(first: Point, second: Point, share?: number) => Point} */
export const between = ([x1, y1], [x2, y2], share = 0.5) => [
  x1 + share * (x2 - x1),
  y1 + share * (y2 - y1),
];

/** @param {Point[]} corners */
export const centreOf = corners => between(corners[0], corners[2]);

/** @type {(points: Point[]) => Bounds} */
export function boundsOf(points) {
  const [xs, ys] = [0, 1].map(axis => points.map(point => point[axis]));
  return [Math.min(...xs), Math.min(...ys), Math.max(...xs), Math.max(...ys)];
}

/** @type {(bounds: Bounds) => Point[]} */
export const cornersOfBounds = ([x1, y1, x2, y2]) => [
  [x1, y1],
  [x2, y1],
  [x2, y2],
  [x1, y2],
];

/** @type {(corners: Point[]) => Box} */
export function boxOf(corners) {
  const [first, second, third] = corners;
  const [cx, cy] = centreOf(corners);
  const angle = Math.atan2(second[1] - first[1], second[0] - first[0]);
  return { cx, cy, w: distance(first, second), h: distance(second, third), angle };
}

/**
 * The point that lies so far along a box's side w, and so far along its side h, from its centre.
 * @type {(box: Box, offset: Point) => Point}
 */
export function fromBox({ cx, cy, angle }, [along, across]) {
  const [cos, sin] = [Math.cos(angle), Math.sin(angle)];
  return [cx + along * cos - across * sin, cy + along * sin + across * cos];
}

/** @type {(box: Box, point: Point) => Point} */
export const inBox = (box, [x, y]) =>
  fromBox({ ...box, cx: 0, cy: 0, angle: -box.angle }, [x - box.cx, y - box.cy]);

/** @type {(box: Box) => Point[]} */
export const cornersOf = box =>
  cornersOfBounds([-box.w / 2, -box.h / 2, box.w / 2, box.h / 2]).map(offset => {
    const [x, y] = fromBox(box, offset);
    return [rounded(x), rounded(y)];
  });

/** @type {(corners: Point[], point: Point, slack?: number) => boolean} */
export function boxHolds(corners, point, slack = 0) {
  const box = boxOf(corners);
  const [along, across] = inBox(box, point);
  return Math.abs(along) <= box.w / 2 + slack && Math.abs(across) <= box.h / 2 + slack;
}

/** @param {Point[]} corners */
export const isTurned = ([[x1, y1], [x2, y2]]) => x1 !== x2 && y1 !== y2;

/** @type {(geometry: Geometry) => Rings[]} */
export const polygonsOf = geometry =>
  geometry.type === "Polygon" ? [geometry.coordinates] : geometry.coordinates;

/** @type {(rings: Rings, path?: Path2D) => Path2D} */
export function pathOf(rings, path = new Path2D()) {
  for (const ring of rings.filter(points => points.length)) {
    path.moveTo(...ring[0]);
    for (const point of ring) path.lineTo(...point);
    path.closePath();
  }
  return path;
}

/** @type {(geometry: Geometry, point: Point) => boolean} */
export function holds(geometry, [x, y]) {
  const crossings = polygonsOf(geometry)
    .flat()
    .flatMap(ring =>
      ring.slice(1).filter(([x2, y2], index) => {
        const [x1, y1] = ring[index];
        return y1 > y !== y2 > y && x < x1 + ((y - y1) / (y2 - y1)) * (x2 - x1);
      }),
    );
  return crossings.length % 2 === 1;
}

/**
 * The part of a ring that lies within the bounds, closed. It is cut by one edge after another.
 * @type {(ring: Point[], bounds: Bounds) => Point[]}
 */
export function clipped(ring, bounds) {
  const kept = bounds.reduce((points, limit, edge) => {
    /** @param {Point} point */
    const depth = point => (point[edge % 2] - limit) * (edge < 2 ? 1 : -1);
    return points.flatMap((point, index) => {
      const next = points[(index + 1) % points.length];
      const [here, there] = [depth(point), depth(next)];
      const crossing = here * there < 0 ? [between(point, next, here / (here - there))] : [];
      return here >= 0 ? [point, ...crossing] : crossing;
    });
  }, ring);
  return kept.length > 2 ? [...kept, kept[0]] : [];
}
