"""Under every adapter, each link of the inspector leads somewhere and each command succeeds."""

import asyncio
import re
import shlex
import subprocess

import pytest
from playwright.async_api import expect

import scripted
import servers
from drivers import DRIVERS
from longlog import Store

pytestmark = pytest.mark.asyncio(loop_scope="session")

# The same moment, reached from another page of the timeline, is not visited again.
CRAWL = """async (start) => {
  const [seen, broken, commands] = [new Map([[start, start]]), [], new Set()];
  for (const address of seen.values()) {
    const response = await fetch(address);
    if (!response.ok) broken.push(`${response.status} ${address}`);
    if (!response.headers.get("content-type").startsWith("text/html")) continue;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const code of page.querySelectorAll(".copyable code")) commands.add(code.textContent);
    for (const link of page.querySelectorAll("[href^='/'], [src^='/']")) {
      const target = link.getAttribute("href") ?? link.getAttribute("src");
      const moment = target.replace(/&from=\\d+(?=.*&at=)/, "");
      if (!seen.has(moment)) seen.set(moment, target);
    }
  }
  return { pages: seen.size, broken, commands: [...commands] };
}"""
# In this order no command takes away what a later one needs.
VERBS = ["resume", "fork", "abandon", "redact", "rewind", "edit"]


def in_order(command):
    words = shlex.split(command)
    before = re.search(r"--before (\d+)", command)
    return VERBS.index(words[1]), -int(before[1]) if before else 0


@pytest.mark.parametrize(
    ("driver", "preset"), [*((name, "remember") for name in DRIVERS), ("OpenAiChat", "lean")]
)
async def test_every_link_and_every_command_works(page, driver, preset):
    with (
        servers.pages("serve", "--ui", "--store", "memory:") as url,
        Store(url, preset=preset, compaction_interval=2, event_retention_size=2) as store,
    ):
        agent = DRIVERS[driver](store)
        for text in ("hello", "order", "goodbye"):
            await agent.say(text)
        if agent.compacts:
            await scripted.until(lambda: agent.is_summarized)
        await agent.say("refund")

        await page.goto(url)
        await page.locator("tbody .name").click()
        await expect(page.locator("#timeline .event.user").last).to_contain_text("refund")
        if driver != "ClaudeAgent" and preset != "lean":
            await expect(page.locator(".usage")).to_contain_text("Recorded")
            await expect(page.locator("#timeline .call.open .outcome").first).to_have_text(
                "awaited"
            )

        found = await page.evaluate(CRAWL, "/?q=refund")
        assert found["broken"] == []
        commands = sorted(found["commands"], key=in_order)
        assert {"fork", "redact", "rewind"} <= {it.split()[1] for it in commands}
        await page.goto("about:blank")
        script = "\n".join(['set -ex; longlog() { "$0" "$@"; }', *commands])
        command = ["bash", "-c", script, servers.BINARY]
        ran = await asyncio.to_thread(
            subprocess.run, command, input="", capture_output=True, text=True
        )
        assert ran.returncode == 0, ran.stderr[-500:]
