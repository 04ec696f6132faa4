"""The published site in Chromium, opened from its files as a reader does.

BRAINLIB_BROWSER names a Chromium or Chrome that is not on the PATH, and makes a missing one a
failure. BRAINLIB_SITE names the html folder of a site that is built already.
"""

import os
from pathlib import Path
from urllib.parse import unquote, urldefrag, urlsplit
from urllib.request import url2pathname

import pytest
from playwright.sync_api import expect

from brainlib.book.layout import lay_out, read_notebook
from brainlib.book.site import PUBLISHED, build_site

DESKTOP, PHONE = {"width": 1440, "height": 900}, {"width": 360, "height": 740}

FACTS = """() => ({
    ids: [...document.querySelectorAll("[id]")].map((element) => element.id),
    links: [...document.links].map((link) => link.href),
    images: [...document.images].map(({ src, alt, naturalWidth }) => ({ src, alt, naturalWidth })),
})"""
OVERFLOW = "document.documentElement.scrollWidth - document.documentElement.clientWidth"


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    if built := os.environ.get("BRAINLIB_SITE"):
        return Path(built).resolve()
    return build_site(lay_out(tmp_path_factory.mktemp("book")), PUBLISHED).parent


def watched_tab(browser, complaints):
    """A tab with no network, which notes whatever goes wrong in it."""
    tab = browser.new_page(viewport=DESKTOP, offline=True)
    tab.on("console", lambda m: m.type in ("error", "warning") and complaints.append(m.text))
    tab.on("pageerror", lambda error: complaints.append(error.message))
    tab.on("requestfailed", lambda request: complaints.append(request.url))
    return tab


@pytest.fixture
def tab(browser):
    complaints = []
    with watched_tab(browser, complaints) as tab:
        yield tab
    assert complaints == []


@pytest.fixture(scope="module")
def pages(site, browser):
    """What one visit to each page found, by its address."""
    found, complaints = {}, []
    with watched_tab(browser, complaints) as tab:
        for file in sorted(site.glob("*.html")):
            tab.goto(file.as_uri())
            facts = found[file.as_uri()] = tab.evaluate(FACTS)
            tab.evaluate("document.querySelectorAll('main details').forEach((d) => d.open = true)")
            facts["overflow"] = []
            for size in (PHONE, DESKTOP):
                tab.set_viewport_size(size)
                facts["overflow"].append(tab.evaluate(OVERFLOW))
            facts["complaints"], complaints[:] = list(complaints), []
    assert len(found) > 10
    return found


def test_no_page_logs_an_error_or_wants_the_network(pages):
    assert {url: page["complaints"] for url, page in pages.items() if page["complaints"]} == {}


def test_every_link_leads_somewhere(pages):
    def works(link):
        address, anchor = urldefrag(link)
        if address in pages:
            return not anchor or unquote(anchor) in pages[address]["ids"]
        if address.startswith("file:"):
            return Path(url2pathname(urlsplit(address).path)).is_file()
        # Text such as setup.py that was taken for a web address gets http.
        return address.startswith("https://")

    links = [(url, link) for url, page in pages.items() for link in page["links"]]
    assert [(url, link) for url, link in links if not works(link)] == []


def test_every_image_loads_and_is_described(pages):
    images = [image for page in pages.values() for image in page["images"]]
    assert images
    assert [i for i in images if not i["naturalWidth"] or i["alt"] in ("", "Figure")] == []


def test_no_page_scrolls_sideways(pages):
    assert {url: page["overflow"] for url, page in pages.items() if any(page["overflow"])} == {}


def test_a_search_from_the_phone_menu_leads_to_the_glossary(site, tab):
    tab.set_viewport_size(PHONE)
    tab.goto((site / "index.html").as_uri())
    tab.click(".menu summary")
    tab.fill(".menu input", "meningoma")  # misspelled
    tab.keyboard.press("Enter")
    tab.locator("#hits a").first.click()
    expect(tab.locator("dt:target")).to_have_text("Meningioma")
    expect(tab.locator("dt:target")).to_be_in_viewport()


def test_search_follows_the_typing_and_keeps_a_query_as_text(site, tab):
    tab.goto((site / "search.html").as_uri())
    tab.fill("#query", "load_dataset")
    expect(tab.locator("#hits a").first).to_contain_text("load_dataset")
    tab.fill("#query", "<b>qqqq</b>")
    tab.reload()
    expect(tab.locator("#query")).to_have_value("<b>qqqq</b>")
    expect(tab.locator("#found")).to_have_text("No sections found.")


def test_a_claim_leads_to_the_table_with_its_verdict(site, tab):
    tab.goto((site / "claims.html").as_uri())
    row = tab.locator(".claims tr", has=tab.locator("a[href*='#tbl-']")).first
    verdict = row.locator("td").nth(1).inner_text()
    row.locator("a").click()
    expect(tab.locator(":target table")).to_contain_text(verdict)


def test_the_code_can_be_hidden_and_shown(site, tab):
    tab.goto((site / "leaks.html").as_uri())
    code = tab.locator(".input pre").first
    tab.click("#fold-code")
    expect(code).to_be_hidden()
    tab.click("#fold-code")
    expect(code).to_be_visible()


@pytest.mark.parametrize("term", ["leak", "leak-free", "fold", "glioma", "masks", "GAN", "slice"])
def test_search_puts_the_glossary_s_entry_first(site, tab, term):
    tab.goto(f"{(site / 'search.html').as_uri()}?q={term}")
    first = tab.locator("#hits a").first.inner_text().lower()
    assert first.startswith("glossary ›") and term.lower().removesuffix("s") in first  # noqa: RUF001


def test_claims_are_filtered_by_paper_and_verdict(site, tab):
    tab.goto((site / "claims.html").as_uri())
    rows = tab.locator(".claims tr:has(td):not(:has(strong)):visible")
    everything = rows.count()
    tab.select_option("[name=Verdict]", "undecided")
    assert set(rows.locator("td:nth-child(2)").all_inner_texts()) == {"undecided"}
    undecided = rows.count()
    tab.select_option("[name=Paper]", index=1)
    assert 0 < rows.count() < undecided < everything
    expect(tab.locator(".claims tr:has(strong):visible")).to_have_count(1)


def test_a_page_offers_its_notebook_and_its_predictions(site, tab):
    tab.goto((site / "lhw-net-unseen.html").as_uri())
    links = tab.locator(".tools a").evaluate_all(
        "links => links.map((a) => a.getAttribute('href'))"
    )
    assert "LeakFree" in str(read_notebook(site / links[0]).cells)
    assert any((site / link).read_bytes().startswith(b"id,label,group,fold") for link in links[1:])


def test_code_is_copied_as_it_would_run(site, tab):
    tab.goto((site / "api.html").as_uri())
    tab.evaluate("() => { navigator.clipboard.writeText = async (text) => (window.copied = text) }")
    tab.locator(".listing", has_text=">>> scans.image(0)").locator(".copy").click()
    assert tab.evaluate("copied") == 'scans = bl.load_dataset("phantoms")\nscans.image(0).shape'


def test_a_heading_links_to_itself(site, tab):
    tab.goto((site / "first-lesson.html").as_uri())
    tab.locator("h2", has_text="See why").locator(".anchor").click()
    expect(tab.locator("h2:target")).to_have_text("See why")


def test_the_theme_follows_the_system_until_the_reader_chooses(site, tab):
    tab.emulate_media(color_scheme="dark")
    tab.goto((site / "index.html").as_uri())
    expect(tab.locator("body")).not_to_have_css("background-color", "rgb(255, 255, 255)")
    tab.click("#theme")
    tab.goto((site / "glossary.html").as_uri())
    expect(tab.locator("body")).to_have_css("background-color", "rgb(255, 255, 255)")
