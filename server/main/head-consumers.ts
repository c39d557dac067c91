import { planConsumer } from "../features/repo-plans/consumer.js";
import type { HeadConsumer } from "../features/repos/common/consumer.js";
import { createTriggerConsumer } from "../features/triggers/consumer.js";
import { validate } from "../transport/api/validate.js";

/** The features that act on pushes and pull requests, in the order of their sections in a comment. */
export const HEAD_CONSUMERS: HeadConsumer[] = [planConsumer, createTriggerConsumer(validate)];
