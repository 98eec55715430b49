// Preloaded into programs that have no option for their address, and would listen on every interface.
// Node listens at once only where no host is named, and the suite's mocks count on that, so this steps in below listen.
import { Server } from "node:net";

type Bind = (this: Server, address: string | null, port: number, family: number, ...rest: unknown[]) => void;
const server = Server.prototype as unknown as { _listen2: Bind };
const bind = server._listen2;
server._listen2 = function (address, port, family, ...rest) {
  bind.call(this, address ?? "127.0.0.1", port, address ? family : 4, ...rest);
};
