// The types that the report's modules share. `Content` is what content.py writes.

type Point = [x: number, y: number];
/** (x1, y1, x2, y2) in a scene's pixels. */
type Bounds = [number, number, number, number];
/** A box by its centre, its sides, and its angle in radians, clockwise on screen. */
type Box = { cx: number; cy: number; w: number; h: number; angle: number };
type Rings = Point[][];
type Geometry =
  { type: "Polygon"; coordinates: Rings } | { type: "MultiPolygon"; coordinates: Rings[] };
/** The columns depend on the model and the scene. */
// biome-ignore lint/suspicious/noExplicitAny: Each column has a type of its own.
type Row = Record<string, any>;
/** Only an object that was drawn can be deleted. */
type Review = "unreviewed" | "accepted" | "rejected" | "deleted";

interface Scene {
  name: string;
  note: string;
  time: string | null;
  width: number;
  height: number;
  /** The (x, y, width, height) that `overview` shows. */
  view: Bounds;
  overview: string;
  searched_area?: Geometry;
  /** The smallest first. */
  areas: [name: string, outline: Geometry][];
  /** Rows of places that are evenly spread over the view, from edge to edge. */
  grid: Point[][] | null;
  pixelSize: Point | null;
  rows: unknown[][];
  corners: Point[][] | null;
  windows: [x: number, y: number, side: number][];
  chips: Record<number, string>;
  geometries: string[] | null;
  objects: Item[];
  /** The ground that was marked as fully reviewed. */
  marks: Bounds[];
}

/** What a review can change of an object. */
interface State {
  review: Review;
  label: number;
  corners: Point[];
}

interface Item extends State {
  scene: Scene;
  /** What the model gave. An object that was drawn has none of it. */
  found?: {
    row: Row;
    label: number;
    corners: Point[];
    window: [x: number, y: number, side: number];
    chip?: string;
    geometry?: string;
  };
}

interface Content {
  run: { model: string; notice: string; threshold: number | null; failures: [string, string][] };
  classes: string[];
  colours: string[];
  columns: string[];
  members: Record<string, unknown[]>;
  guardedCells: [string, string][];
  scenes: Scene[];
}
