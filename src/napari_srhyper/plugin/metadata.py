"""The keys under which layers carry what the plugin knows of them."""

#: The `Settings` that the dock takes up when this layer is chosen.
SUGGESTED_SETTINGS = "srhyper_suggested_settings"
#: An `opened.Opened`, on layers that our reader made.
OPENED = "srhyper_opened"
#: A `layers.result_layers.Part`, on layers that show a run.
PART = "srhyper_part"
#: True on a layer that only exists during a comparison.
TEMPORARY = "srhyper_temporary"
