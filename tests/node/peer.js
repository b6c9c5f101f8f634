// Locks and writes a ledger as Claude Code does. Each line of input is [command, ...arguments]
// in JSON, and gets one line back: the result, or the error's code.
const fs = require("fs");
const path = require("path");
const readline = require("readline");
const lockfile = require("proper-lockfile");

// The agent's own patience, which comes to about 2.5 s.
const AGENT = { retries: { retries: 30, minTimeout: 5, maxTimeout: 100 } };
const PATIENT = { retries: { retries: 10000, minTimeout: 1, maxTimeout: 5 } };

async function locked(target, options, work) {
  const release = await lockfile.lock(target, options);
  try {
    return work();
  } finally {
    await release();
  }
}

function highestId(folder) {
  const mark = path.join(folder, ".highwatermark");
  const used = fs.readdirSync(folder).filter((name) => name.endsWith(".json"));
  if (fs.existsSync(mark)) used.push(fs.readFileSync(mark, "utf8"));
  return used.reduce((highest, text) => Math.max(highest, parseInt(text, 10)), 0);
}

const commands = {
  lock: (target) => lockfile.lock(target).then(() => "locked"),
  unlock: (target) => lockfile.unlock(target).then(() => "unlocked"),

  async increment(target, times) {
    for (let done = 0; done < times; done++) {
      await locked(target, PATIENT, () => {
        fs.writeFileSync(target, String(Number(fs.readFileSync(target, "utf8")) + 1));
      });
    }
    return times;
  },

  create: (folder, subject) =>
    locked(path.join(folder, ".lock"), AGENT, () => {
      const id = String(highestId(folder) + 1);
      const task = { id, subject, description: "", status: "pending", blocks: [], blockedBy: [] };
      fs.writeFileSync(path.join(folder, `${id}.json`), JSON.stringify(task, null, 2));
      return id;
    }),

  reopen(folder, id) {
    const file = path.join(folder, `${id}.json`);
    // With no realpath, a task that is already gone fails at once instead of being retried.
    return locked(file, { ...AGENT, realpath: false }, () => {
      const task = { ...JSON.parse(fs.readFileSync(file, "utf8")), status: "pending" };
      const scratch = `${file}.tmp.${process.pid}.0`;
      fs.writeFileSync(scratch, JSON.stringify(task, null, 2));
      fs.renameSync(scratch, file);
      return id;
    });
  },

  after(milliseconds, command, ...rest) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
    return commands[command](...rest);
  },
};

async function main() {
  console.log(JSON.stringify("ready"));
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const [command, ...rest] = JSON.parse(line);
    const result = await commands[command](...rest).catch((error) => error.code ?? String(error));
    console.log(JSON.stringify(result));
  }
}

main();
