// One service as a process, through Kafka: serve.ts STYLE SERVICE DATABASE_URL BROKER [NAME]
import { open, styles, type Service } from './shop.ts';

const [style, service, url, broker, name = 'shop'] = process.argv.slice(2) as [
  string,
  Service,
  string,
  string,
  string?,
];
const kafka = { brokers: [broker], topic: `${name}.{aggregate_type}`, partitions: 3 };

const { box } = await open(service, url);
await box.relay({ to: kafka, retention: '1d' });
await styles[style]![service](box.consumer(`${name}.${service}`)).start(kafka);
console.log(`The ${service} service is running.`);
