"""Serves a source of cards on loopback, and uses its page in Chromium as a rater does."""

import asyncio
import socket
import threading

import pytest
import uvicorn
from fastapi.responses import JSONResponse
from playwright.sync_api import expect

PHONE = {"viewport": {"width": 390, "height": 844}, "has_touch": True, "is_mobile": True}


class Site:
    """A save waits while `may_save` is clear, and then fails if there is a `failure`."""

    def __init__(self, browser, make_app):
        self.browser, self.make_app, self.server = browser, make_app, None
        self.contexts, self.errors, self.fetched = [], [], []
        self.port, self.failure, self.may_save = 0, None, threading.Event()
        self.may_save.set()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.may_save.set()
        for context in self.contexts:
            context.close()
        self.stop()
        assert self.errors == []
        assert all(address.startswith(self.url) for address in self.fetched)

    def start(self, *args):
        listener = socket.create_server(("127.0.0.1", self.port))
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = self.make_app(*args)

        @app.middleware("http")
        async def unreliably(request, proceed):
            if request.url.path.endswith("/steps"):
                await request.body()
                await asyncio.to_thread(self.may_save.wait)
                if self.failure:
                    return JSONResponse({"detail": self.failure}, 409)
            return await proceed(request)

        self.server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
        self.thread = threading.Thread(target=self.server.run, args=[[listener]])
        self.thread.start()

    def stop(self):
        if self.server:
            self.server.should_exit = self.server.force_exit = True
            self.thread.join()

    def enter(self, name=None, tab=None, **device):
        if not self.server:
            self.start()
        tall = {"viewport": {"width": 1400, "height": 1900}}
        self.contexts.append(self.browser.new_context(**tall | device))
        page = self.new_tab(self.contexts[-1])
        if name:
            page.fill("#answer", name)
            page.keyboard.press("Enter")
        expect(page.locator("article").first).to_be_visible()
        if tab:
            open_queue(page, tab)
        return page

    def new_tab(self, context):
        page = context.new_page()
        page.on("pageerror", lambda error: self.errors.append(error))
        page.on("request", lambda request: self.fetched.append(request.url))
        page.goto(self.url)
        return page


def turning(page, act):
    """Do what brings other cards, and wait for them."""
    address, cards = page.url, page.locator("article").element_handles()
    act()
    if cards:
        cards[0].wait_for_element_state("hidden")
    else:
        page.wait_for_url(lambda url: url != address)


def open_queue(page, text):
    turning(page, page.locator("#tabs button", has_text=text).click)


def look(page, count=None):
    """Wait until every card, or `count` of them, has been on the screen long enough."""
    seen = "[...document.querySelectorAll('article')].filter(({card}) => card.seen).length"
    wanted = count or page.locator("article").count()
    for _ in range(400):
        if page.evaluate(seen) >= wanted:
            return
        page.wait_for_timeout(50)
    pytest.fail("the cards were never seen")


def finish(page):
    look(page)
    turning(page, page.locator("#next").click)


def choose(page, typed, new=False):
    page.fill("#answer", typed)
    if new:
        page.locator("#choices button").last.click()
    else:
        page.keyboard.press("Enter")


def relabel(page, place, typed, new=False, state="changed"):
    card = page.locator("article").nth(place)
    card.press("c")
    choose(page, typed, new)
    expect(card).to_have_class(state)
