"""A gRPC server that answers with its name, and a client that says who answers it.

greeter.py serve ADDRESS NAME
greeter.py call TARGET
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc

BATCHES = 2000
CALLS_IN_A_BATCH = 30
DEADLINE_SECONDS = 60


def serve(address: str, name: str) -> None:
    def greet(_request: bytes, _context: grpc.ServicerContext) -> bytes:
        return name.encode()

    method: grpc.RpcMethodHandler[bytes, bytes] = grpc.unary_unary_rpc_method_handler(greet)
    service = grpc.method_handlers_generic_handler("Greeter", {"Greet": method})
    server = grpc.server(ThreadPoolExecutor(max_workers=1), handlers=[service])
    server.add_insecure_port(address)
    server.start()
    server.wait_for_termination()


def call(target: str) -> None:
    with grpc.insecure_channel(target) as channel:
        greet: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/Greeter/Greet")
        for _ in range(BATCHES):
            names = {
                greet(b"", timeout=DEADLINE_SECONDS, wait_for_ready=True).decode()
                for _ in range(CALLS_IN_A_BATCH)
            }
            print(f"answered by {' and '.join(sorted(names))}.", flush=True)
            time.sleep(0.1)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve", address, name]:
            serve(address, name)
        case ["call", target]:
            call(target)
        case _:
            sys.exit(__doc__)
