"""Finding things on the console's pages, and reading its charts back as numbers."""

from playwright.sync_api import expect

READ_MARKS = """marks => marks.map(mark => ({
    tree: Number(mark.textContent.match(/\\d+/)),
    x: mark.cx.baseVal.value, y: mark.cy.baseVal.value, r: mark.r.baseVal.value,
    colour: getComputedStyle(mark).fill,
}))"""


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def labelled(page, name):
    return page.get_by_label(name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def marks(page):
    return page.get_by_role("listbox", name="Votes").get_by_role("option")


def drawn_marks(page):
    """Each mark's place, size and colour, in the order of the trees."""
    expect(marks(page).first).to_be_visible()
    return sorted(marks(page).evaluate_all(READ_MARKS), key=lambda mark: mark["tree"])


def enter_row(page, row):
    for column, value in row.items():
        labelled(page, column).fill(str(value))
    expect(page.locator(".results")).to_have_attribute("aria-busy", "false")


def choose_file(page, filename, content):
    page.get_by_label("Drop a table here").set_input_files({"name": filename, "mimeType": "", "buffer": content})
