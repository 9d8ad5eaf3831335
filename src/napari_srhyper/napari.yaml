name: napari-srhyper
display_name: Super-resolution
visibility: public
categories: [Image Processing, Registration, IO]
contributions:
  commands:
    - id: napari-srhyper.widget
      title: Super-resolution
      python_name: napari_srhyper.plugin.dock.widget:SuperResolutionWidget
    - id: napari-srhyper.read
      title: Open frames with their calibration
      python_name: napari_srhyper.plugin.reader:get_reader
    - id: napari-srhyper.write_fits
      title: Save a reconstruction as FITS
      python_name: napari_srhyper.plugin.writer:write_layers
    - id: napari-srhyper.write_tiff
      title: Save a reconstruction as OME-TIFF
      python_name: napari_srhyper.plugin.writer:write_layers
    - id: napari-srhyper.write_zarr
      title: Save a reconstruction as OME-Zarr
      python_name: napari_srhyper.plugin.writer:write_layers
    - id: napari-srhyper.microscopy
      title: Simulate a microscopy burst
      python_name: napari_srhyper.plugin.samples:microscopy_burst
    - id: napari-srhyper.stars
      title: Simulate a star field
      python_name: napari_srhyper.plugin.samples:star_field
    - id: napari-srhyper.papers
      title: Simulate the papers' experiment
      python_name: napari_srhyper.plugin.samples:papers_experiment
  widgets:
    - command: napari-srhyper.widget
      display_name: Super-resolution
  readers:
    - command: napari-srhyper.read
      accepts_directories: true
      filename_patterns:
        - "*.fits"
        - "*.fit"
        - "*.fts"
        - "*.fits.gz"
        - "*.fit.gz"
        - "*.fts.gz"
        - "*.fz"
        - "*.tif"
        - "*.tiff"
        - "*.btf"
        - "*.png"
        - "*.companion.ome"
        - "*.czi"
        - "*.nd2"
        - "*.lif"
        - "*.zarr"
        - "*.ser"
        - "*.avi"
        - "*.mp4"
        - "*.m4v"
        - "*.mov"
        - "*.jpg"
        - "*.jpeg"
        - "*.dng"
        - "*.cr2"
        - "*.cr3"
        - "*.nef"
        - "*.nrw"
        - "*.arw"
        - "*.orf"
        - "*.rw2"
        - "*.pef"
        - "*.raf"
        - "*.srw"
  # napari asks for its own writers by the prefix "napari", which ours share, and takes the one
  # that names the fewest layer types. The second type is there so that it never takes ours.
  writers:
    - command: napari-srhyper.write_fits
      display_name: FITS
      layer_types: [image+, "tracks?"]
      filename_extensions: [.fits, .fit, .fts]
    - command: napari-srhyper.write_tiff
      display_name: OME-TIFF
      layer_types: [image+, "tracks?"]
      filename_extensions: [.ome.tif, .ome.tiff, .tif, .tiff]
    - command: napari-srhyper.write_zarr
      display_name: OME-Zarr
      layer_types: [image+, "tracks?"]
      filename_extensions: [.ome.zarr]
  sample_data:
    - command: napari-srhyper.microscopy
      key: microscopy
      display_name: Microscopy burst
    - command: napari-srhyper.stars
      key: stars
      display_name: Star field
    - command: napari-srhyper.papers
      key: papers
      display_name: The papers' experiment
