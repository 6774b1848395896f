"""Headless Chromium, for pages on this machine. It can resolve no name."""
import base64
import json

from selenium import webdriver
from selenium.webdriver.chrome.service import Service

FLAGS = ["--headless=new", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage", "--hide-scrollbars",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--host-resolver-rules=MAP * ~NOTFOUND"]


class Browser:
    def __init__(self):
        options = webdriver.ChromeOptions()
        options.binary_location = "/usr/bin/chromium"
        options.set_capability("goog:loggingPrefs", {"performance": "ALL", "browser": "ALL"})
        for flag in FLAGS:
            options.add_argument(flag)
        self.driver = webdriver.Chrome(service=Service("/usr/bin/chromedriver"), options=options)
        self.driver.get("about:blank")
        self.close = self.driver.quit

    def tell(self, command, **parameters):
        return self.driver.execute_cdp_cmd(command, parameters)

    def ask(self, expression):
        """Works with the page's own scripts off too."""
        answer = self.tell("Runtime.evaluate", expression=expression, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def each(self, selector, expression="e.textContent"):
        return self.ask(f"[...document.querySelectorAll({json.dumps(selector)})].map(e => {expression})")

    def resize(self, width):
        self.tell("Emulation.setDeviceMetricsOverride", width=width, height=900, deviceScaleFactor=1, mobile=False)

    def emulate(self, scheme="light", media="screen"):
        self.tell("Emulation.setEmulatedMedia", media=media,
                  features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, path, scripts=True):
        self.resize(1200)
        self.emulate()
        self.tell("Emulation.setScriptExecutionDisabled", value=not scripts)
        self.requests(), self.complaints()
        self.driver.get(path.as_uri())

    def requests(self):
        """Since the last call."""
        events = [json.loads(entry["message"])["message"] for entry in self.driver.get_log("performance")]
        return [event["params"]["request"]["url"] for event in events if event["method"] == "Network.requestWillBeSent"]

    def complaints(self):
        """Errors of scripts and of SVG, and whatever the page's policy had to block."""
        return [entry["message"] for entry in self.driver.get_log("browser")]

    def hover(self, element, across=0.5, down=0.5):
        """Moves the mouse to a place in the element that the expression gives, and returns what shows there."""
        x, y = self.ask(f"""(e => {{ e.scrollIntoView({{block: "center"}}); const b = e.getBoundingClientRect();
                            return [b.x + b.width * {across}, b.y + b.height * {down}] }})({element})""")
        self.driver.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        self.tell("Input.dispatchMouseEvent", type="mouseMoved", x=x, y=y)
        return self.ask("tip.checkVisibility() ? tip.textContent : null")

    def screenshot(self, path, height=None):
        width, whole = self.ask("[innerWidth, document.body.offsetHeight]")
        clip = {"x": 0, "y": 0, "width": width, "height": min(height or whole, whole), "scale": 1}
        path.write_bytes(base64.b64decode(self.tell("Page.captureScreenshot", clip=clip,
                                                    captureBeyondViewport=True)["data"]))
