"""Opens HTML reports in a headless Chromium or Firefox, and uses them as a person would."""
import os
import shutil
import subprocess
from pathlib import Path

from harness import HANG_SECONDS, environment, run
from scripted import report
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By
from selenium.webdriver.firefox.service import Service as FirefoxService

FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
    --disable-component-update --disable-sync --disable-dev-shm-usage --window-size=1280,1000"""


def start(profile):
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in (
        *FLAGS.split(),
        f"--user-data-dir={profile}",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver = webdriver.Chrome(service=Service(shutil.which("chromedriver")), options=options)
    driver.set_page_load_timeout(HANG_SECONDS)
    return driver


def start_firefox():
    options = webdriver.FirefoxOptions()
    options.binary_location = os.path.realpath(shutil.which("firefox-esr"))
    for flag in "--headless", "--width=1280", "--height=1100":
        options.add_argument(flag)
    options.set_preference("network.dns.disabled", True)
    options.set_preference("ui.systemUsesDarkTheme", 0)
    service = FirefoxService(
        str(environment("geckodriver") / "bin/geckodriver"), log_path=os.devnull
    )
    driver = webdriver.Firefox(service=service, options=options)
    driver.set_page_load_timeout(HANG_SECONDS)
    return driver


def shell_words(line):
    script = f"printf '%s\\0' {line}"
    return subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, *args, status=0):
        run("mpreport", *args, "--format=html", "-f", "-o", "report.html", status=status)
        self.driver.get(Path("report.html").resolve().as_uri())
        return self

    def errors(self):
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def find(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def each(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})"
        return self.driver.execute_script(script, selector)

    def text(self, selector):
        return "\n".join(self.each(selector))

    def actions(self):
        return webdriver.ActionChains(self.driver, duration=0)

    def press(self, *keys):
        self.actions().send_keys(*keys).perform()

    def choose(self, **choices):
        for name, value in choices.items():
            self.find(f"input[name={name}][value={value}]").click()

    def click(self, selector, text):
        self.driver.find_elements(By.CSS_SELECTOR, selector)[
            self.each(selector).index(text)
        ].click()

    def drag(self, start, end):
        """Across the timeline, between two fractions of its width."""
        plot, actions = self.find("#plot"), self.actions()
        start, end = (round((x - 0.5) * plot.size["width"]) for x in (start, end))
        actions.move_to_element_with_offset(plot, start, 0).click_and_hold()
        actions.move_to_element_with_offset(plot, end, 0).release().perform()

    def hover(self, element):
        self.actions().move_to_element(element).perform()
        return self.text("#tip")

    def checked(self):
        return dict(self.each("input:checked", "[e.name || e.id, e.value]"))

    def box(self, selector):
        """Left, top, right and bottom in the document."""
        sides = "(b => [b.left, b.top + scrollY, b.right, b.bottom + scrollY])"
        return self.each(selector, f"{sides}(e.getBoundingClientRect())")[0]

    def pasted(self):
        """What the command on show reports."""
        name, *words = shell_words(self.text("#command"))
        assert name == "mpreport"
        return report(*words)

    def total(self):
        """Bytes and blocks, unrounded."""
        words = self.each("#total", "e.title")[0].replace(",", "").split()
        return int(words[0]), int(words[3])

    def graph(self):
        """Each frame's depth, name and percentage of the width."""
        box = "[e.ariaLevel - 1, e.textContent, Math.round(parseFloat(e.style.width))]"
        return [tuple(each) for each in self.each("#flame > div", box)]

    def table(self):
        """Each row's name, then its numbers unrounded."""
        numbers = "[...e.querySelectorAll('td[title]')].map(c => +c.title.replaceAll(',', ''))"
        row = f"[e.querySelector('button').textContent, ...{numbers}]"
        return [tuple(each) for each in self.each("#sites tbody tr", row)]
