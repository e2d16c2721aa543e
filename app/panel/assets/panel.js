"use strict";
const one = (selector, within = document) => within.querySelector(selector);
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (milliseconds) => new Promise((resume) => setTimeout(resume, milliseconds));
const csrf = one("meta[name=csrf]").content;

// A part marked data-live is taken from the page as the server would give it now, for as long as it stays marked.
async function keepFresh() {
  while (one("[data-live]")) {
    await pause(1500);
    if (document.hidden) continue;
    const address = new URL(location.href);
    // What has just been done keeps a part live only until the work shows.
    address.searchParams.delete("done");
    const answer = await fetch(address).catch(() => null);
    one("#offline").hidden = Boolean(answer);
    if (!answer) continue;
    if (answer.redirected || answer.status === 404) return location.reload();
    const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
    for (const part of all("[data-live]")) {
      const next = fresh.getElementById(part.id);
      if (!next || next.isEqualNode(part) || part.matches(":active")) continue;
      const focused = part.contains(document.activeElement) ? all("a, button", part).indexOf(document.activeElement) : -1;
      const scrolled = part.scrollTop;
      part.replaceWith(next);
      next.scrollTop = scrolled;
      all("a, button", next)[focused]?.focus({ preventScroll: true });
    }
  }
}

// Resolves with the answer's text, and rejects with a sentence. fetch cannot tell of an upload's progress.
function send(address, fields, file) {
  const [bar, status, request] = [one("#transfer progress"), one("#transfer p"), new XMLHttpRequest()];
  bar.hidden = false;
  status.className = "muted";
  status.textContent = file.name;
  return new Promise((resolve, reject) => {
    request.upload.onprogress = ({ loaded, total }) => (loaded < total ? (bar.value = loaded / total) : bar.removeAttribute("value"));
    request.onload = () => (request.status === 200 ? resolve : reject)(request.responseText);
    request.onerror = () => reject(one("#transfer").dataset.broken);
    request.open("PUT", `${address}?${new URLSearchParams(fields)}`);
    request.setRequestHeader("x-csrf", csrf);
    request.send(file);
  });
}

async function post(address, fields) {
  const answer = await fetch(address, { method: "POST", headers: { "x-csrf": csrf }, body: new URLSearchParams(fields) });
  if (!answer.ok) throw await answer.text();
  return answer;
}

function onFiles(input, work, needsRoom = true) {
  input?.addEventListener("change", async () => {
    const [files, status, stay] = [[...input.files], one("#transfer p"), (event) => event.preventDefault()];
    if (!files.length) return;
    [input.disabled, one("#transfer").hidden] = [true, false];
    addEventListener("beforeunload", stay);
    const bytes = files.reduce((sum, file) => sum + file.size, 0);
    const outcome = await Promise.resolve(needsRoom && post("/library/room", { bytes }))
      .then(() => work(files))
      .catch((problem) => ({ problem: typeof problem === "string" ? problem : one("#transfer").dataset.broken }));
    removeEventListener("beforeunload", stay);
    [input.disabled, input.value, one("#transfer progress").hidden] = [false, "", true];
    [status.className, status.textContent] = [outcome.problem ? "problem" : "", outcome.problem ?? outcome.said ?? ""];
    if (outcome.next) location.assign(outcome.next);
  });
  for (const kind of ["dragenter", "dragleave", "drop"]) {
    input?.addEventListener(kind, () => input.parentElement.classList.toggle("over", kind === "dragenter"));
  }
}

onFiles(one("#files"), async (files) => {
  const isCaption = (file) => /\.(srt|vtt|ass|ssa|ttml|dfxp)$/i.test(file.name);
  const stem = (file) => file.name.replace(/\.[^.]*$/, ".");
  const videos = files.filter((file) => !isCaption(file));
  // A caption file goes with the only video, or else with the one whose name it carries.
  const byLength = videos.toSorted((a, b) => stem(b).length - stem(a).length);
  const videoOf = (file) => (videos.length === 1 ? videos[0] : byLength.find((video) => file.name.startsWith(stem(video))));
  const problems = files.filter((file) => isCaption(file) && !videoOf(file)).map((file) => `${file.name}: ${one("#files").dataset.alone}`);
  let next;
  for (const video of videos) {
    const note = (file) => (problem) => void problems.push(`${file.name}: ${problem}`);
    const name = await send("/library/videos", { name: video.name }, video).catch(note(video));
    if (!name) continue;
    for (const file of files.filter((file) => isCaption(file) && videoOf(file) === video)) {
      await send("/library/captions", { beside: name, name: file.name }, file).catch(note(file));
    }
    next = (await post("/library", { act: "analyse", source: name, depth: one("#depth").value }).catch(note(video)))?.url;
  }
  return problems.length ? { problem: problems.join("\n") } : { next: videos.length === 1 ? next : "/library" };
});

onFiles(one("#backup"), async ([file]) => ({ said: await send("/maintenance/backup", { overwrite: one("#overwrite").checked }, file) }));

onFiles(one("#update"), ([file]) => send("/box/update", {}, file).then(() => ({ next: "/box?done=installed" })), false);

const viewer = one("#viewer");
const [frame, player] = [one("#viewer img"), one("#viewer video")];

function play() {
  player.src ||= player.dataset.src;
  player.currentTime = Number(viewer.dataset.at);
  player.hidden = false;
  if (frame) frame.hidden = true;
  // A file that cannot be played raises the error below.
  player.play().catch(() => {});
}

function showFrame() {
  player?.pause();
  if (frame) frame.hidden = false;
  if (frame && player) player.hidden = true;
}

function choose(line) {
  all(".line[aria-current]").forEach((other) => other.removeAttribute("aria-current"));
  line.setAttribute("aria-current", "true");
  history.replaceState(null, "", line.href);
  viewer.dataset.at = line.dataset.at;
  one("#clock").textContent = one("time", line).textContent;
  one("#site")?.setAttribute("href", one("#site").dataset.link + Math.floor(line.dataset.at));
  if (frame) frame.src = frame.src.replace(/=[^=]*$/, `=${line.dataset.frame}`);
  if (player && !player.paused) play();
  else showFrame();
}

frame?.addEventListener("error", () => (one("#no-frame").hidden = false));
frame?.addEventListener("load", () => (one("#no-frame").hidden = true));
player?.addEventListener("error", () => {
  showFrame();
  [player.hidden, one("#play").hidden, one("#no-play").hidden] = [true, true, false];
});

addEventListener("click", async (event) => {
  const [line, copier] = [event.target.closest(".line"), event.target.closest("[data-copy]")];
  all(".menu[open]").forEach((menu) => (menu.open = menu.contains(event.target)));
  if (event.target.id === "play") play();
  if (line && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    choose(line);
  }
  if (copier) {
    await navigator.clipboard.writeText(document.getElementById(copier.dataset.copy).textContent + "\n");
    copier.textContent = copier.dataset.done;
  }
});

addEventListener("keydown", ({ key }) => key === "Escape" && all(".menu[open]").forEach((menu) => (menu.open = false)));

// Some acts take a while, and must not be sent twice.
addEventListener("submit", (event) => {
  if (one("[aria-busy]", event.target)) event.preventDefault();
  else if (event.submitter && !("download" in event.submitter.dataset)) event.submitter.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => all("[aria-busy]").forEach((button) => button.removeAttribute("aria-busy")));

async function goOnWhenBack(link) {
  // It must have gone first.
  await pause(Number(link.dataset.whenBack));
  do await pause(1500);
  while (!(await fetch("/").catch(() => null)));
  location.replace(link.href.replace(/(#|$)/, "?restarted$1"));
}

all("[data-when-back]").forEach(goOnWhenBack);
one(".line[aria-current]")?.scrollIntoView({ block: "nearest" });
one("[aria-invalid]")?.focus();
keepFresh();
