from envbuilder.cli.start import start

start()
