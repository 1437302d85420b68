// What the server and the page say to each other. Lengths are in metres, times in seconds.

type Point = number[];
/** West, south, east, north. */
type Bounds = number[];

interface Picture {
  image: string;
  image_bounds: Bounds | null;
  /** Where the page gets the image. */
  source: string;
}

interface Member {
  id: string;
  /** In the editor: its id in the site file, unless it is new. */
  was?: string;
}

interface Floor extends Member, Picture {}

interface Room extends Member {
  name: string;
  floor: string | null;
  points: Point[];
}

interface Listed extends Member {
  name: string;
  /** In the editor only. */
  identities?: string[];
}

interface Anchor extends Listed {
  x: number | null;
  y: number | null;
  floor: string | null;
  room: string | null;
}

interface Site extends Picture {
  name: string;
  bounds: Bounds | null;
  /** Whether fixes have coordinates. */
  measured: boolean;
  /** In the editor only: which devices of ESPresense are tracked without being listed. */
  espresense?: Record<string, string[]>;
  floors: Floor[];
  rooms: Room[];
  anchors: Anchor[];
  devices: Listed[];
}

type Section = "floors" | "rooms" | "anchors" | "devices";

interface Fix {
  time: number;
  x: number | null;
  y: number | null;
  floor: string | null;
  room: string | null;
  room_probability: number | null;
  outside: boolean;
  radius95: number | null;
  standalone: Point | null;
  anchors: number;
  neighbours: string[];
  blocked: string[];
  note: string;
}

/** What is known of a device or an anchor. */
interface Report {
  id: string;
  anchor: boolean;
  /** In a word or two. */
  condition: string;
  /** False until the map has listened for long enough to tell how it is. */
  known: boolean;
  /** Whether `fix` says where it is now. */
  placed: boolean;
  /** What is wrong with it. Being away is no fault. */
  faults: string[];
  /** Why it has no fix. */
  reason: string;
  fix: Fix | null;
  /** Since the device was heard at `fix`. */
  age: number | null;
}

/** dBm and packets a second. */
type Measured = [number, number];

interface Link {
  far: string;
  used: boolean;
  here: Measured | null;
  there: Measured | null;
}

interface Messages {
  filter: string;
  newest: { number: number; topic: string; text: string }[];
  matching: number;
  senders: number;
}

interface Replay {
  run: number;
  time: number;
  duration: number;
  truth: Record<string, Point>;
  error: number | null;
  paused: boolean;
  speed: number;
  ended: boolean;
}

interface Spot {
  floor: string | null;
  x: number;
  y: number;
}

interface Survey {
  surveyor: string;
  count: number;
  marks: Spot[];
}

interface Learned {
  revision: string;
  /** Floor, x and y of the middle, size, share. */
  cells: [string | null, number, number, number, number][];
  rooms: [string, number][];
  /** Whether any agent has told what it learned since the map started. */
  heard: boolean;
}

/** What the page is looking at, and what it has already. */
interface View {
  site: string;
  selected: string | null;
  filter: string | null;
  learned: string | null;
}

interface Frame {
  /** The server's clock, which a mark repeats. */
  stamp: number;
  revision: string;
  site: Site | null;
  /** Why nothing is heard from the fleet. */
  outage: string;
  warning: string;
  reports: Report[];
  selected: string | null;
  links: Link[];
  messages: Messages | null;
  learned: Learned | null;
  replay: Replay | null;
  survey: Survey | null;
  /** Why no marks can be sent from this map. */
  no_marks: string;
}

interface Editable {
  site: Site;
  /** Whether the fleet follows a site that this map can publish. */
  served: boolean;
  /** The endings of images that the map can serve. */
  images: string[];
}

/** Whatever takes the clicks and drags on the plan. `grab` may return what follows the drag. */
interface Hand {
  click(point: Point): void;
  grab?(point: Point): ((to: Point) => void) | null;
  undo?(): void;
}
