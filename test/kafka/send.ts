import type { Producer } from '../../src/clients/kafka/producer.ts';
import type { Message } from '../../src/clients/kafka/topic-writer.ts';

export async function send(producer: Producer, messages: (Message & { topic: string })[]) {
  for (const message of messages) (await producer.topic(message.topic)).add(message);
  await producer.flush();
}
