"""Forwards one loopback port to another. Killing it simulates an outage without a restart."""

import asyncio
import sys


async def forward_stream(reader, writer):
    try:
        while data := await reader.read(2**16):
            writer.write(data)
    finally:
        writer.close()


async def main(port, target_port):
    async def handle_connection(reader, writer):
        target_reader, target_writer = await asyncio.open_connection("127.0.0.1", target_port)
        await asyncio.gather(
            forward_stream(reader, target_writer), forward_stream(target_reader, writer)
        )

    await (await asyncio.start_server(handle_connection, "127.0.0.1", port)).serve_forever()


asyncio.run(main(*map(int, sys.argv[1:])))
