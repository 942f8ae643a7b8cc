// Which heads a step has, and which of them share their keys and values.
import { range } from "page/dom.js";

/** @param {Step} step */
export const hasHeads = (step) => step.axes[0] === "head" || step.axes[0] === "kv_head";

/** @param {Trace} trace */
export const isGrouped = ({ config }) => config.kv_heads < config.heads;

/** Whether its first axis runs over shared key-value heads. @param {Step} step */
export const isShared = (step) => step.axes[0] === "kv_head";

/** A step with three axes is a matrix for each head, or each colour, … @param {Step} step */
export const matrixCount = (step) => (step.axes.length === 3 ? step.shape[0] : 1);

/** @param {Trace} trace */
export const groupSize = ({ config }) => config.heads / config.kv_heads;

/** The key-value head that a head reads. @param {Trace} trace @param {number} head */
export const groupOf = (trace, head) => Math.floor(head / groupSize(trace));

/** The heads that read a key-value head. @param {Trace} trace @param {number} group */
export const membersOf = (trace, group) => range(groupSize(trace), group * groupSize(trace));

/** @param {number[]} heads */
function listed(heads) {
  const list = new Intl.ListFormat("en-GB").format(heads.map(String));
  return `head${heads.length > 1 ? "s" : ""} ${list}`;
}

/** @param {Trace} trace @param {number} head */
export function sharesWith(trace, head) {
  const group = groupOf(trace, head);
  const others = membersOf(trace, group).filter((one) => one !== head);
  return `Head ${head} shares the keys and values of key-value head ${group} with ${listed(others)}.`;
}

/** @param {Trace} trace @param {number} group */
export const readBy = (trace, group) =>
  `Key-value head ${group} is read by ${listed(membersOf(trace, group))}.`;
